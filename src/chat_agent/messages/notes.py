"""What the agent notes on a message, in its `response_metadata`. This is stored data.

The notes travel with their message, so a fork, an undo or a copy needs no bookkeeping.
"""

from datetime import datetime
from typing import TYPE_CHECKING, Literal, TypedDict, TypeVar, cast, get_origin, get_type_hints

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

NOTES_KEY = "chat_agent"
_Message = TypeVar("_Message", bound="BaseMessage")


class Summary(TypedDict):
    text: str
    covers: int  # how many messages, from the first
    digest: str  # of those messages, so that changing one makes the summary void


class Notes(TypedDict, total=False):
    time: str
    memory: Literal["thread", "user"]
    budget: int
    tokens: dict[str, int]  # of the prompt, by part
    recalled: dict[str, list[str]]  # message ids by thread; "" is this thread
    summary: Summary  # only on the reply that was the first to use it
    summarised: int  # `covers` of the summary that this reply's prompt held
    refused: str  # why the provider's moderation refused this message
    restarted: bool  # moderation accepted this turn only without the ones before it
    held: list[str]  # ids of the calls that need approval
    approved: list[str]  # those of them that got it
    again: bool  # a client wants another answer in place of this one
    cut: bool  # the reply ended before the model had finished
    notice: bool  # the agent's words, not the model's


_KINDS = {name: get_origin(kind) or kind for name, kind in get_type_hints(Notes).items()}
_KINDS.update(memory=str, summary=dict)


def read_notes(message: "BaseMessage") -> Notes:
    return checked_notes(message.response_metadata.get(NOTES_KEY))


def checked_notes(notes: object) -> Notes:
    """Any client can write these, and a note of the wrong shape would fail every later turn."""
    if not isinstance(notes, dict):
        return {}
    kept = {name: note for name, note in notes.items() if type(note) is _KINDS.get(name)}
    summary = kept.get("summary", {})
    if any(type(summary.get(name)) is not kind for name, kind in Summary.__annotations__.items()):
        kept.pop("summary", None)
    if not all(type(tokens) is int for tokens in kept.get("tokens", {}).values()):
        del kept["tokens"]
    return cast(Notes, kept)


def with_notes(message: _Message, notes: Notes) -> _Message:
    """A copy of the message with more notes. Stored messages are shared, so never changed."""
    metadata = {**message.response_metadata, NOTES_KEY: {**read_notes(message), **notes}}
    return message.model_copy(update={"response_metadata": metadata})


def now() -> datetime:
    return datetime.now().astimezone()


def parse_time(text: object) -> datetime | None:
    """A time as it was recorded; one with no zone is taken as local."""
    try:
        time = datetime.fromisoformat(str(text))
        return time if time.tzinfo else time.astimezone()
    except (ValueError, OverflowError, OSError):
        return None
