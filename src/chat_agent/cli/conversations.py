"""The commands that ask in, list, show, rename, delete and search conversations."""

import sys
from collections.abc import Sequence
from dataclasses import asdict

import click

from chat_agent.cli import render
from chat_agent.cli.commands.options import shared_option, turn_options
from chat_agent.cli.connecting import connected
from chat_agent.cli.lookup import existing, lookup
from chat_agent.cli.screen import counted, decoded, say, warn, write, write_json
from chat_agent.client import ChatError, Event, InvalidInput
from chat_agent.client.files import load
from chat_agent.messages.questions import question_text, typed_answer

_IS_WAITING = 3
_MOST_PIPED = 32 * 2**20


def ask(text: str, files: Sequence[str], as_json: bool) -> None:
    try:
        _ask(text, files, as_json)
    except ChatError as error:
        if as_json:
            write_json({"error": str(error)})
        raise


def _ask(text: str, files: Sequence[str], as_json: bool) -> None:
    piped = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(_MOST_PIPED + 1)
    if len(piped) > _MOST_PIPED:
        raise InvalidInput("The piped input is over the limit of 32 MB.")
    parts = ["" if text == "-" else text, decoded(piped).replace("\r\n", "\n").strip("\n")]
    attached = [load(file) for file in files]
    if not (message := "\n\n".join(part for part in parts if part.strip())) and not attached:
        raise InvalidInput("The message is empty; give some text, or pipe it in.")
    with connected(needs_model=True) as client:
        name = shared_option("conversation")
        conversation = (name and lookup(client, name)) or client.conversation(name)
        # Nothing is printed yet, since a pipe cannot take text back if the model starts again.
        events: list[Event] = []
        if conversation.id and not attached and conversation.question() is not None:
            conversation.answer(typed_answer(message), on_event=events.append, **turn_options())
        else:
            events += conversation.stream(message, files=attached, **turn_options())
        reply = events[-1].reply
        assert reply is not None
        for warning in dict.fromkeys(event.text for event in events if event.kind == "warning"):
            warn(warning)
        if as_json:
            write_json(
                {**asdict(reply), "conversation": conversation.title, "thread_id": conversation.id}
            )
        elif reply.text:
            write(f"{reply.text}\n")
            for source in reply.sources:
                warn(str(source), "dim")
    if reply.cut:
        warn(render.CUT)
    if reply.fallback_for:
        warn(render.fallback_text(reply))
    where = conversation.name or conversation.id
    if reply.question is not None and not reply.pending:
        warn(question_text(reply.question))
        warn(f'To answer, run: chat-agent ask -c "{where}" ANSWER', "dim")
        sys.exit(_IS_WAITING)
    if reply.pending:
        names = ", ".join(call.name for call in reply.pending)
        step = f'needs your approval; run: chat-agent -c "{where}"'
        warn(f"{names} {'waits for the staff.' if reply.pending[0].waits_for_staff else step}")
        sys.exit(_IS_WAITING)


def list_all(everyone: bool, as_json: bool) -> None:
    with connected() as client:
        found = client.conversations(everyone=everyone)
        if as_json:
            write_json(
                [
                    {"id": c.id, "name": c.name, "title": c.title, "updated": c.updated}
                    | ({"user": c.user} if everyone else {})
                    for c in found
                ]
            )
        else:
            render.show_conversations(found, with_users=everyone)


def show(name: str | None, as_json: bool) -> None:
    with connected() as client:
        (write_json if as_json else render.show_messages)(
            existing(client, name, others_too=True).history()
        )


def rename(name: str | None, new_name: str) -> None:
    with connected() as client:
        existing(client, name).rename(new_name)
        say(f"Renamed to “{new_name}”.")


def delete(name: str | None, yes: bool) -> None:
    with connected() as client:
        conversation = existing(client, name)
        for fact in conversation.facts():
            say(f"This fact goes with it: {fact.topic}: {fact.text}")
        if not yes and sys.stdin.isatty():
            click.confirm(f"Delete {conversation.title!r} for good?", abort=True)
        conversation.delete()
        say(f"Deleted “{conversation.title}”.")


def erase(name: str | None, yes: bool) -> None:
    if name or shared_option("conversation"):
        raise InvalidInput("Give either a conversation or --all, not both.")
    if not yes and not sys.stdin.isatty():
        raise InvalidInput("--all erases every conversation and fact of the user; add --yes.")
    if not yes:
        click.confirm("Erase every conversation and fact of this user, for good?", abort=True)
    with connected() as client:
        say(f"Erased {counted(client.erase(), 'conversation')} and all facts.")


def search(text: str, limit: int, everyone: bool, as_json: bool) -> None:
    with connected() as client:
        matches = client.search(text, limit=limit, everyone=everyone)
        write_json(matches) if as_json else render.show_matches(matches, with_ids=everyone)
    if len(matches) in (0, limit):
        warn("There may be more; raise --limit." if matches else "Nothing matches.", "dim")
