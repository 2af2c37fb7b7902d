"""What the stored index needs of a database, and the tables that it keeps there."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

# Owners, collections, models and digests are hashes. `model` is 0 until a passage is embedded.
TABLES = """
CREATE TABLE IF NOT EXISTS recall_sources (
    collection BIGINT NOT NULL, source TEXT NOT NULL, owner BIGINT NOT NULL,
    version TEXT NOT NULL, passages BIGINT NOT NULL, length BIGINT NOT NULL,
    PRIMARY KEY (source, collection)
);
CREATE INDEX IF NOT EXISTS recall_totals ON recall_sources (collection, passages, length);
CREATE TABLE IF NOT EXISTS recall_passages (
    id {id}, owner BIGINT NOT NULL, collection BIGINT NOT NULL, source TEXT NOT NULL,
    ordinal BIGINT NOT NULL, turn BIGINT NOT NULL, digest BIGINT NOT NULL,
    model BIGINT NOT NULL DEFAULT 0, signs {bits}, vector {bytes},
    place TEXT NOT NULL, terms TEXT NOT NULL, text TEXT NOT NULL,
    UNIQUE (collection, source, ordinal)
);
CREATE INDEX IF NOT EXISTS recall_digests ON recall_passages (owner, digest);
CREATE INDEX IF NOT EXISTS recall_turns ON recall_passages (collection, source, turn);
CREATE TABLE IF NOT EXISTS recall_claims (owner BIGINT PRIMARY KEY, expires BIGINT NOT NULL);
"""


class Session(Protocol):
    """One transaction. Statements mark their arguments with `?`."""

    def run(self, statement: str, *arguments: Any) -> list[Any]:
        """Run a statement, and return its rows."""

    def run_each(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement once for each row of arguments."""


class IndexDatabase(Protocol):
    """A database with the index's tables. The text attributes are the SQL that differs."""

    among: str  # This follows a column, and takes a JSON list of whole numbers.
    holding: str  # This selects the ids of the passages that have a term.
    distance: str  # This counts the bits in which `signs` differs from its argument.
    as_bits: str  # This follows an argument that `bits` made, to give it its type.
    is_shared: bool  # Whether every process that uses the store has this same index.
    generation: int  # This changes whenever the tables are found missing and made anew.

    def session(self, lock: int | None = None) -> AbstractContextManager[Session]:
        """Open a transaction. Those with the same `lock` wait for each other."""

    def exists(self) -> bool:
        """Whether anything may have been stored. This creates nothing."""

    def bits(self, signs: bytes) -> Any:
        """Convert signs to what the `signs` column takes."""

    def scrub(self) -> None:
        """Clear what has been deleted from the disk."""
