"""Ruling a thread out of a search by its stored bytes, far faster than replaying it."""

import zlib
from collections.abc import Sequence

from chat_agent.common.text import fold
from chat_agent.server.sqlite.database import Database

_QUERY = """
SELECT value, 0 FROM writes WHERE thread_id = :thread AND channel = 'messages'
UNION ALL SELECT messages, 1 FROM pages WHERE thread_id = :thread
"""
# The keys of an attached file, whose text is stored as base64.
_ATTACHED = ("mimetype", "mime_type")


def lacks_a_word(database: Database, thread_id: str, words: Sequence[str]) -> bool:
    """True only if it is certain: undone turns and ids are among these bytes too."""
    with database.transaction() as connection:
        rows = connection.execute(_QUERY, {"thread": thread_id}).fetchall()
    # msgpack holds text as plain UTF-8.
    stored = b"\n".join(zlib.decompress(data) if packed else data for data, packed in rows)
    text = fold(stored.decode(errors="ignore"))
    readable = bool(rows) and not any(key in text for key in _ATTACHED)
    return readable and not all(word in text for word in words)
