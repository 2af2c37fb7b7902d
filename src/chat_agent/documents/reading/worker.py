"""The reader's own process, which takes files on its input and answers on its output."""

import faulthandler
import json
import os
import sys

from chat_agent.documents.reading.formats import read
from chat_agent.documents.reading.types import Limits

_MOST_MEMORY = 2 * 2**30


def serve() -> None:
    """Read files until the input ends. Each comes as a line of JSON, followed by its bytes."""
    if sys.platform != "win32":
        # Turns come first. With a still lower priority, a busy machine would make files time out.
        os.nice(5)
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_AS)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    # What a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    while line := sys.stdin.buffer.readline():
        name, size, given = json.loads(line)
        data, limits = sys.stdin.buffer.read(size), Limits(*given)
        # This timer ends the process even inside a C library, and even if the server has died.
        faulthandler.dump_traceback_later(limits.seconds, exit=True)
        reading = read(name, data, limits)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reading), file=answers, flush=True)
