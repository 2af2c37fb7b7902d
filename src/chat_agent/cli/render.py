"""Showing replies, transcripts and lists."""

import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.live import Live
from rich.markdown import Markdown, TableElement
from rich.segment import Segment
from rich.spinner import Spinner
from rich.text import Text

from chat_agent.cli.lookup import short_id
from chat_agent.cli.screen import console, plain, say, warn, when
from chat_agent.client import Conversation, Event, Match, Message, Reply, ToolCall, Why
from chat_agent.common.cjk_markdown import unspaced_emphasis
from chat_agent.common.formulas import formulas
from chat_agent.common.text import one_line

CUT = "The reply was cut off before the model had finished."
_BAR = 30


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in getattr(table, "columns", []):
                column.overflow = "fold"  # rich would cut a long cell short
            yield table


class _Markdown(Markdown):
    elements: ClassVar = {**Markdown.elements, "table_open": _Table}

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        # rich's own parser drops HTML such as <div>, and decodes &#27; into an escape.
        parser = MarkdownIt("js-default").use(unspaced_emphasis).use(formulas)
        self.parsed = parser.parse(plain(text))
        for child in (child for token in self.parsed for child in token.children or []):
            # A terminal cannot typeset a formula, so it shows every sign as it was written.
            if child.type == "formula":
                child.type, child.content = "text", child.markup
            elif child.type == "softbreak":
                child.type = "hardbreak"
            child.content = plain(child.content)


class ReplyView:
    """A turn as it streams. The part in progress is redrawn; finished parts are printed once."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._text = self._reasoning = ""
        self._live = Live(self, console=console, transient=True, refresh_per_second=12)
        self._spinner = Spinner("dots", style="dim")

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._live.stop()
        self._flush()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Only what is on screen can be redrawn, so a long reply shows its end until it is done.
        lines = console.render_lines(Group(*self._parts(), self._spinner), options, pad=False)
        for line in lines[-max(1, console.height - 2) :]:
            yield from line
            yield Segment.line()

    def show(self, event: Event) -> None:
        if event.kind == "text":
            self._text += event.text
        elif event.kind == "reasoning":
            self._reasoning += event.text
        elif event.kind == "restart":
            self._text = self._reasoning = ""
        elif event.kind == "warning" and event.text not in self._warned:
            self._warned.add(event.text)
            say(event.text, "yellow")
        elif event.kind == "tool_call" and event.call:
            self._flush()
            say(f"→ {one_line(call_text(event.call), 300)}", "cyan")
        elif event.kind == "tool_result" and event.call:
            say(f"← {event.call.name}: {one_line(event.text, 200)}", "dim")
        elif event.reply:
            self._flush()
            for source in event.reply.sources:
                say(str(source), "dim")
            if event.reply.cut:
                say(CUT, "yellow")
            if event.reply.fallback_for:
                say(fallback_text(event.reply), "yellow")

    def _parts(self) -> Iterator[Any]:
        if self._reasoning.strip():
            yield Text(plain(self._reasoning.strip()), style="dim")
        if self._text.strip():
            yield _Markdown(self._text)

    def _flush(self) -> None:
        parts = list(self._parts())
        self._text = self._reasoning = ""
        for part in parts:
            console.print(part)


def fallback_text(reply: Reply | Message) -> str:
    """Say who wrote a reply in place of the model that was asked."""
    return f"{reply.model} answered, because {reply.fallback_for} was down."


def call_text(call: ToolCall) -> str:
    return f"{call.name}({json.dumps(call.args, ensure_ascii=False)})"


def show_messages(messages: Sequence[Message]) -> None:
    for message in messages:
        if message.role == "tool":
            say(f"← {message.text}\n", "dim")
            continue
        version = f"{message.version}/{message.versions}" if message.versions > 1 else ""
        say("  ".join(filter(None, [message.role, when(message.time), version])), "bold")
        if message.role == "assistant" and console.is_terminal:
            console.print(_Markdown(message.text))
        elif message.text:
            say(message.text)
        for line in (*(f"Attached: {file.name}" for file in message.files), *message.sources):
            say(str(line), "dim")
        if message.stopped:
            say("Stopped.", "dim")
        if message.fallback_for:
            say(fallback_text(message), "dim")
        for call in message.tool_calls:
            decided = (
                f"  [{call.decision}: {call.decided_by or 'local user'}]" if call.decision else ""
            )
            say(f"→ {call_text(call)}{decided}", "cyan")
        for warning in message.warnings:
            say(warning, "yellow")
        if not message.tool_calls:
            say()


def show_conversations(
    conversations: Sequence[Conversation], *, numbered: bool = False, with_users: bool = False
) -> None:
    for number, conversation in enumerate(conversations, 1):
        mark = f"{number:>3}" if numbered else short_id(conversation)
        user = f"{conversation.user}: " if with_users and conversation.user else ""
        say(f"{mark}  {when(conversation.updated)}  {one_line(user + conversation.title, 200)}")
    if not conversations:
        warn("There are no conversations yet.", "dim")


def show_matches(matches: Sequence[Match], *, with_ids: bool = False, longest: int = 200) -> None:
    """Print where each message was said, and its snippet."""
    for match in matches:
        place = [match.conversation_id * with_ids, one_line(match.conversation, 60)]
        say("  ".join(filter(None, [*place, when(match.time), match.role])), "bold")
        say(f"  {one_line(match.text, longest)}")


def show_why(why: Why) -> None:
    say(f"The prompt held about {sum(why.tokens.values()):,} of {why.budget:,} tokens.", "bold")
    for part, tokens in why.tokens.items():
        say(f"  {part:<9}{tokens:>7,}  {'█' * max(1, _BAR * tokens // why.budget)}")
    if why.facts or why.changed_facts:
        say("Facts:", "bold")
    for fact in why.facts:
        say(f"  {fact.topic}: {fact.text}")
    if why.changed_facts:
        say(f"  Edited or forgotten since: {why.changed_facts}", "dim")
    if why.summary:
        say("Summary:", "bold")
        say(why.summary)
    if why.recall_note:
        say(why.recall_note, "yellow")
    say("Recalled:" if why.recalled else "Nothing was recalled.", "bold")
    show_matches(why.recalled, longest=sys.maxsize)
