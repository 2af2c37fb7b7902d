"""How many runs each user has started in the last minute, in this process."""

import math
import time
from collections import defaultdict, deque

_MINUTE = 60


class RunRate:
    """Limits how often each user may start a run."""

    def __init__(self) -> None:
        self._starts: dict[str, deque[float]] = defaultdict(deque)

    def admit(self, user: str, limit: int) -> int:
        """Count a run and return 0, or return how many seconds the user must wait."""
        now, starts = time.monotonic(), self._starts[user]
        while starts and starts[0] <= now - _MINUTE:
            starts.popleft()
        if len(starts) >= limit:
            return math.ceil(starts[0] + _MINUTE - now)
        starts.append(now)
        return 0
