"""How a passage and its terms are written in a row."""

import zlib
from datetime import datetime
from typing import Any

import orjson

from chat_agent.memory.recall import ranking
from chat_agent.memory.recall.passages import Passage
from chat_agent.memory.recall.terms import tells_when, terms

# A term is stored as 8 hexadecimal digits and a space, once for each time that it occurs.
TERM_WIDTH = 9


def term_code(collection: int, term: str) -> str:
    """Return a term's checksum, which differs by collection, so that each has its own counts."""
    return f"{zlib.crc32(term.encode(errors='replace'), collection & 0xFFFFFFFF):08x}"


def terms_column(collection: int, passage: Passage) -> str:
    """Write the checksums of a passage's terms."""
    found = terms(passage.text, passage.time and passage.time.date())
    return "".join(f"{term_code(collection, term)} " * times for term, times in found.items())


def place_column(passage: Passage) -> str:
    """Write what no other column holds of a passage."""
    time = passage.time and passage.time.isoformat()
    worth = round(ranking.worth(passage.tokens, tells_when=tells_when(passage.text)), 3)
    place = [passage.position, passage.part, passage.message_id, passage.role, passage.tokens]
    return orjson.dumps([*place, time, worth]).decode()


def read_passage(source: str, turn: int, place: str, text: str) -> tuple[Passage, float]:
    """Return a row's passage, and its worth."""
    position, part, message_id, role, tokens, time, worth = orjson.loads(place)
    said = datetime.fromisoformat(time) if time else None
    return Passage(source, position, part, turn, message_id, role, text, tokens, said), worth


def json_list(numbers: Any) -> str:
    """Write whole numbers as the argument of `IndexDatabase.among`."""
    return orjson.dumps(list(numbers)).decode()
