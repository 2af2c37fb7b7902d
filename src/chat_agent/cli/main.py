"""The commands and their options. Each imports what it needs itself, so that `--help` is quick."""

import io
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from chat_agent.cli.presets import PRESETS

Command = Callable[..., Any]
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_everyone = click.option("--everyone", is_flag=True, help="For staff: of every user.")
_yes = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


class _JsonObject(click.ParamType[Any]):
    name = "json"

    def convert(self, value: Any, parameter: Any, context: Any) -> Any:
        with suppress(ValueError):
            if isinstance(parsed := json.loads(value), dict):
                return parsed
        return self.fail('write a JSON object, such as {"level": 3}.', parameter, context)


def _keep(context: click.Context, parameter: click.Parameter, value: Any) -> None:
    """Shared options may come before the command's name or after it."""
    if value is not None:
        context.meta[str(parameter.name)] = value


def _shared(*names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, expose_value=False, callback=_keep, **settings)


_conversation = _shared("-c", "--conversation", metavar="NAME", help="Its name, title or id.")
_user = _shared("-u", "--user", metavar="ID", help="Whose conversations; ignored with a key.")
_model = _shared("--model", metavar="NAME", help="The model for these turns.")
_memory = _shared(
    "--memory",
    type=click.Choice(["thread", "user"]),
    help="'user' shares memory among your conversations.",
)
_state = _shared("--state", type=_JsonObject(), help="More input for a graph of your own.")
_context = _shared("--context", type=_JsonObject(), help="That graph's own runtime context.")


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@_conversation
@_user
@_model
@_memory
@_state
@_context
@click.version_option(package_name="chat-agent")
@click.pass_context
def cli(context: click.Context) -> None:
    """A chat agent that never forgets. Alone, it goes on with your latest conversation."""
    from chat_agent.settings import ignored_env_lines

    for sentence in ignored_env_lines():
        click.echo(f"chat-agent: {sentence}", err=True)
    if context.invoked_subcommand is None:
        from chat_agent.cli.chat import chat

        chat()


@cli.command()
@click.argument("text", nargs=-1)
@click.option("-f", "--file", "files", multiple=True, metavar="FILE", help="Attach it; repeatable.")
@_conversation
@_user
@_model
@_memory
@_state
@_context
@_json
def ask(text: tuple[str, ...], files: tuple[str, ...], as_json: bool) -> None:
    """Print just the answer to TEXT and any piped input.

    Exits with 0 for an answer, 1 for a failure, 2 for bad input, 3 if the conversation waits for an
    approval or an answer. In a conversation whose graph has asked a question, TEXT answers it.
    """
    from chat_agent.cli import conversations

    conversations.ask(" ".join(text), files, as_json)


@cli.command("list")
@_user
@_everyone
@_json
def list_(everyone: bool, as_json: bool) -> None:
    """List conversations, newest first."""
    from chat_agent.cli import conversations

    conversations.list_all(everyone, as_json)


@cli.command()
@click.argument("name", required=False)
@_conversation
@_user
@_json
def show(name: str | None, as_json: bool) -> None:
    """Print a conversation."""
    from chat_agent.cli import conversations

    conversations.show(name, as_json)


@cli.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME NEW_NAME")
@_conversation
@_user
def rename(names: tuple[str, ...]) -> None:
    """Rename a conversation."""
    from chat_agent.cli import conversations

    if len(names) > 2:
        raise click.UsageError("Give two names; put quotes around one that has spaces.")
    conversations.rename(names[0] if len(names) == 2 else None, names[-1])


@cli.command()
@click.argument("name", required=False)
@_conversation
@_user
@click.option("--all", "everything", is_flag=True, help="Erase the user: conversations and facts.")
@_yes
def delete(name: str | None, everything: bool, yes: bool) -> None:
    """Delete a conversation and what was learned in it."""
    from chat_agent.cli import conversations

    if everything:
        conversations.erase(name, yes)
    else:
        conversations.delete(name, yes)


@cli.command()
@click.argument("text", nargs=-1, required=True)
@_user
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@_everyone
@_json
def search(text: tuple[str, ...], limit: int, everyone: bool, as_json: bool) -> None:
    """Find text in all conversations."""
    from chat_agent.cli import conversations

    conversations.search(" ".join(text), limit, everyone, as_json)


@cli.command()
@_user
@_json
def queue(as_json: bool) -> None:
    """For staff: list the calls that wait for a decision."""
    from chat_agent.cli import staff

    staff.show_queue(as_json)


@cli.command()
@click.argument("name", required=False)
@_conversation
@_user
@click.option("--args", type=_JsonObject(), help="Run the call with these arguments instead.")
@_yes
def approve(name: str | None, args: dict[str, Any] | None, yes: bool) -> None:
    """Approve the calls that wait in a conversation."""
    from chat_agent.cli import staff

    edit = {"type": "edit", "edited_action": {"args": args}}
    staff.decide(name, {"type": "approve"} if args is None else edit, yes)


@cli.command()
@click.argument("name", required=False)
@_conversation
@_user
@click.option("--reason", default="", help="What the model is told.")
@_yes
def reject(name: str | None, reason: str, yes: bool) -> None:
    """Reject the calls that wait in a conversation."""
    from chat_agent.cli import staff

    staff.decide(name, {"type": "reject", "message": reason}, yes)


@cli.command()
@click.argument("words", nargs=-1, metavar="[add TEXT | edit TOPIC TEXT | remove TOPIC]")
@_user
@_json
def memory(words: tuple[str, ...], as_json: bool) -> None:
    """List or change the facts that are kept about you."""
    from chat_agent.cli import facts

    facts.command(words, as_json)


@cli.command()
@click.argument("name", required=False)
@_conversation
@_user
@click.option("--format", "form", type=click.Choice(["json", "markdown"]), help="[default: by -o]")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path))
def export(name: str | None, form: str | None, output: Path | None) -> None:
    """Export one conversation, or all with the facts, as JSON or Markdown."""
    from chat_agent.cli import transfer

    transfer.export(name, form, output)


@cli.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@_user
@_memory
def import_(file: Path) -> None:
    """Import our archive, ChatGPT's or Claude's export (zip or folder), or JSON messages."""
    from chat_agent.cli import transfer

    transfer.import_file(file)


@cli.command()
@click.argument("query", nargs=-1)
@click.option(
    "--folder",
    "folders",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="[default: CHAT_AGENT_DOCUMENTS]",
)
@click.option("--limit", type=click.IntRange(1), default=5, show_default=True)
@_json
def documents(query: tuple[str, ...], folders: tuple[Path, ...], limit: int, as_json: bool) -> None:
    """Index and list the agent's documents, or show the passages that QUERY finds."""
    from chat_agent.cli import documents

    documents.command(" ".join(query), folders, limit, as_json)


@cli.command()
@click.option("--host", help="[default: that of CHAT_AGENT_URL]")
@click.option("--port", type=click.IntRange(1, 65535), help="[default: that of CHAT_AGENT_URL]")
@click.option("--open", "open_page", is_flag=True, help="Open the chat page in a browser.")
@click.option("--adopt", metavar="USER", help="First give USER what was said before keys were set.")
def serve(host: str | None, port: int | None, open_page: bool, adopt: str | None) -> None:
    """Run the server, for the chat page, Studio and the SDK."""
    from chat_agent.cli import serving

    serving.serve(host, port, open_page, adopt)


@cli.command()
@click.argument("preset", required=False, type=click.Choice(list(PRESETS), case_sensitive=False))
@click.option("--key", help="The API key. Without this, you are asked.")
@click.option("--model", help="The model's name.")
@click.option("--url", help="The endpoint, if it is not the preset's.")
@click.option("--force", is_flag=True, help="Change the model's settings in an existing .env.")
def init(
    preset: str | None, key: str | None, model: str | None, url: str | None, force: bool
) -> None:
    """Write a .env for a provider."""
    from chat_agent.cli import init

    init.write_env(preset, key, model, url, force)


@cli.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def new(folder: Path) -> None:
    """Write a project for an agent of your own, in a new or empty folder."""
    from chat_agent.cli import new

    new.write_project(folder)


@cli.command()
@_json
def models(as_json: bool) -> None:
    """List the server's models."""
    from chat_agent.cli import usage

    usage.models(as_json)


@cli.command()
@_user
@click.option(
    "--by",
    type=click.Choice(["model", "user", "conversation", "purpose", "day"]),
    default="model",
    show_default=True,
)
@click.option("--days", type=click.IntRange(1, 366), default=30, show_default=True)
@_json
def usage(by: str, days: int, as_json: bool) -> None:
    """Show the tokens and the money that were spent. Staff see everyone's."""
    from chat_agent.cli import usage

    usage.usage(by, days, as_json)


@cli.command()
def doctor() -> None:
    """Check the settings, endpoint, model, tools and storage."""
    from chat_agent.cli import doctor

    doctor.check_all()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # A Windows pipe would otherwise fail on the first character outside its code page.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        cli.main(prog_name="chat-agent", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except Exception as error:
        from chat_agent.cli.session import exit_for

        exit_for(error)
