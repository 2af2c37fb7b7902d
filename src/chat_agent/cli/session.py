"""What every command that talks to a server starts and ends with."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import click
from rich.progress import DownloadColumn, Progress

from chat_agent.cli.commands.options import shared_option
from chat_agent.cli.screen import errors, warn
from chat_agent.client import (
    AccessDenied,
    ChatClient,
    ChatError,
    Conversation,
    InvalidInput,
    NotFound,
)
from chat_agent.client.types import Options
from chat_agent.launcher.launch import LaunchError, server_at
from chat_agent.launcher.manifest import OUR_MANIFEST, manifest_to_serve
from chat_agent.models.errors import ModelError
from chat_agent.settings import ClientSettings, Settings, SettingsError, export_env_file

# Errors whose text is one line for the user.
EXPECTED = (ChatError, SettingsError, LaunchError, ModelError)
_SHORTEST_ID = 8


def turn_options() -> Options:
    """What the command line gives to each turn."""
    return Options(
        model=shared_option("model"), state=shared_option("state"), context=shared_option("context")
    )


@contextmanager
def connected(*, needs_model: bool = False) -> Iterator[ChatClient]:
    """A client, and a server for it if there is none yet."""
    with kept_connected(needs_model=needs_model) as (client, _):
        yield client


@contextmanager
def kept_connected(*, needs_model: bool) -> Iterator[tuple[ChatClient, Callable[[], None]]]:
    """Like `connected`, with a function that starts the server again if it has gone."""
    settings = ClientSettings.load()

    @contextmanager
    def starting() -> Iterator[None]:
        server_settings = Settings.load()
        # A developer's own graph may need no local model.
        if needs_model and manifest_to_serve(only_if_ours=True) == OUR_MANIFEST:
            fetch_local_model(server_settings)
            from chat_agent.cli.embeddings import prepare_embeddings

            prepare_embeddings(server_settings)
        with errors.status("Starting…"):
            yield

    with (
        ChatClient(user=shared_option("user"), memory=shared_option("memory")) as client,
        server_at(settings.url, settings.data_dir, starting) as revive,
    ):
        yield client, revive


def fetch_local_model(settings: Settings) -> None:
    """Download the local model if it is needed, here where someone can agree and watch."""
    from chat_agent.models.endpoint import configured
    from chat_agent.models.local.weights import locate

    if configured(settings):
        return
    export_env_file()  # for HF_ENDPOINT
    weights = locate(settings.local_model)
    if weights.note:
        warn(weights.note)
    if weights.path:
        return
    if size := weights.download_bytes:
        warn(f"No endpoint is set, so {weights.name} will run here: {size / 1e6:,.0f} MB to fetch.")
        if sys.stdin.isatty() and not click.confirm("Download it now?", default=True, err=True):
            raise InvalidInput("There is no model to chat with; run `chat-agent init` to set one.")
    with Progress(*Progress.get_default_columns(), DownloadColumn(), console=errors) as bar:
        task = bar.add_task("Preparing the model", total=size or None)
        weights.fetch(lambda done: bar.update(task, completed=done))


def lookup(client: ChatClient, text: str) -> Conversation | None:
    """Find a conversation by name or, failing that, by title or by the end of its id."""
    conversations, wanted = client.conversations(), client.conversation(text).name
    if named := [c for c in conversations if c.name == wanted]:
        # Stored threads may share a name, which then means the oldest of them.
        return named[0] if len(named) == 1 else client.conversation(text)
    found = [
        c
        for c in conversations
        if c.title == wanted or (len(text) >= _SHORTEST_ID and str(c.id).endswith(text))
    ]
    if len(found) > 1:
        raise InvalidInput(f"Several conversations are titled {text!r}; use the id in the list.")
    return found[0] if found else None


def existing(client: ChatClient, name: str | None, *, others_too: bool = False) -> Conversation:
    """The conversation that an argument or `-c` names. Staff may name `others_too`, by id."""
    name = name if name is not None else shared_option("conversation")
    if name is None:
        raise InvalidInput("Name a conversation; `chat-agent list` shows them.")
    if conversation := lookup(client, name):
        return conversation
    if others_too and len(name) >= _SHORTEST_ID:
        with suppress(AccessDenied):
            found = [c for c in client.conversations(everyone=True) if str(c.id).endswith(name)]
            if len(found) == 1:
                return found[0]
    raise NotFound(f"There is no conversation named {name!r}; `chat-agent list` shows them.")


def short_id(conversation: Conversation) -> str:
    """The end of the id, because ids made at about the same time start alike."""
    return str(conversation.id)[-_SHORTEST_ID:]


def exit_for(error: Exception) -> NoReturn:
    """End the command with an expected error's one line, or raise any other."""
    if not isinstance(error, EXPECTED):
        raise error
    warn(f"chat-agent: {error}", "red")
    sys.exit(2 if isinstance(error, InvalidInput | SettingsError) else 1)
