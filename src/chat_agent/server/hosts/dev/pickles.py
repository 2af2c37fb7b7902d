"""The runtime's pickle would replay stale runs after a kill, and keep deleted text.

So it keeps assistants and crons only. Threads are in the catalog, and runs end with the process.
"""

import os
import pickle
from typing import IO

from langgraph_runtime_inmem import _persistence
from langgraph_runtime_inmem.database import GLOBAL_STORE


def leave_out_conversations() -> None:
    def dump(file: IO[bytes]) -> None:
        pickle.dump({**GLOBAL_STORE, "threads": [], "runs": []}, file)

    GLOBAL_STORE.update(threads=[], runs=[])
    GLOBAL_STORE.dump = dump


def pin_to_this_folder() -> None:
    """The pickles' paths are relative, and `chat-agent` changes folder once they are open."""
    for reference in _persistence._stores.values():
        if (pickled := reference()) is not None:
            pickled.filename = os.path.abspath(pickled.filename)  # noqa: PTH100
