"""What a reader is given, and what it returns."""

from collections.abc import Sequence
from typing import NamedTuple

from chat_agent.messages.files import MOST_MEGABYTES


class Unreadable(Exception):
    """A file cannot be read. The message is the cause, as a clause that starts with "it"."""


class Limits(NamedTuple):
    """The most that one file may take."""

    megabytes: int
    pages: int
    unpacked_megabytes: int
    text_megabytes: int
    seconds: float

    def check_size(self, size: int) -> None:
        """Raise Unreadable if a file of this many bytes is too large."""
        if size > self.megabytes * 2**20:
            raise Unreadable(f"it is over the limit of {self.megabytes} MB")

    def check_pages(self, pages: int) -> None:
        """Raise Unreadable if a file has too many pages or slides."""
        if pages > self.pages:
            raise Unreadable(f"it has {pages:,} pages, and the limit is {self.pages:,}")


FOR_ATTACHMENTS = Limits(MOST_MEGABYTES, 2_000, 200, 8, 60)
FOR_FOLDERS = Limits(200, 20_000, 1_000, 64, 600)


class Prose(NamedTuple):
    """A paragraph, or any other text that belongs together."""

    place: str  # This is its page or its headings, or "".
    text: str


class Table(NamedTuple):
    """Rows of cells, the header among them."""

    place: str
    rows: Sequence[Sequence[str]]
    is_sheet: bool = False  # A sheet's rows are known by number, and titles may precede its header.


class Omission(NamedTuple):
    """Says which part of a file is left out, as a clause."""

    cause: str


HIDDEN_TEXT = Omission("its hidden text is left out")
Block = Prose | Table | Omission


class Reading(NamedTuple):
    """All that came of reading one file."""

    pieces: Sequence[Sequence[str]] = ()  # Each is a place and its text.
    failure: str = ""  # Why there are no pieces.
    omission: str = ""  # Why a part is missing from them.

    def problem(self, name: str) -> str:
        """Say in one sentence what went wrong with the named file, or return "" if nothing did."""
        if self.failure:
            return f"{name} could not be read: {self.failure}."
        return f"{name} was read only in part: {self.omission}." if self.omission else ""
