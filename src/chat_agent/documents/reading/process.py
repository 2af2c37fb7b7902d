"""Reading files in another process, where a slow or crafted one can hold up or crash nobody."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from typing import Self

import orjson

from chat_agent.documents.reading.formats import TOO_DEMANDING
from chat_agent.documents.reading.types import Limits, Reading

_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.worker import serve; serve()"
)


class Reader:
    """Reads one file after another in a process that starts with the first. Every call blocks."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._process: subprocess.Popen[bytes] | None = None

    def read(self, name: str, data: bytes) -> Reading:
        """Read a file. If it ends the process, the next file gets a new one."""
        self._process = process = self._process or subprocess.Popen(
            [sys.executable, "-I", "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert process.stdin and process.stdout
        started = time.monotonic()
        try:
            process.stdin.write(json.dumps([name, len(data), self._limits]).encode() + b"\n")
            process.stdin.write(data)
            process.stdin.flush()
            return Reading(*orjson.loads(process.stdout.readline()))
        except (OSError, ValueError):
            self.close()
        if time.monotonic() - started < self._limits.seconds:
            return Reading(failure=TOO_DEMANDING)
        return Reading(failure=f"it takes over {self._limits.seconds:g} seconds to read, the limit")

    def close(self) -> None:
        """End the process."""
        if process := self._process:
            self._process = None
            # Leaving the block closes the pipes, which fails if bytes are still unsent.
            with suppress(OSError), process:
                process.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
