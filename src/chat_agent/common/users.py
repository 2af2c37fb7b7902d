"""How users and their conversations are named, in metadata and in the store."""

import hashlib
import itertools
from collections.abc import Container

# The thread metadata key that holds the user's id.
OWNER = "owner"
# Empty, so that no id that a person can choose is the same as it.
LOCAL_USER = ""
# Every caller of a server with no keys. A key's name cannot hold a colon.
OPEN_IDENTITY = "chat-agent:open"


def hash_key(text: str) -> str:
    """A store label for any text: stores refuse dots, and some match labels as patterns."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def unused_name(name: str, taken: Container[object]) -> str:
    """A user's conversations cannot share a name, so the second "notes" is "notes (2)"."""
    numbered = (f"{name} ({number})" for number in itertools.count(2))
    return next(option for option in itertools.chain([name], numbered) if option not in taken)
