"""A cache that is bounded by memory, with a lock for each item."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar


class Sized(Protocol):
    @property
    def size(self) -> int: ...


T = TypeVar("T", bound=Sized)


@dataclass
class _Slot(Generic[T]):
    item: T
    size: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Cache(Generic[T]):
    """Items grow while they are used, so each is weighed when it is put back."""

    def __init__(self, make: Callable[[], T], max_bytes: int) -> None:
        self._make = make
        self._max_bytes = max_bytes
        self._slots: OrderedDict[Hashable, _Slot[T]] = OrderedDict()
        self._lock = threading.Lock()
        self.size = 0

    @contextmanager
    def use(self, key: Hashable) -> Iterator[T]:
        """Only another user of the same item has to wait."""
        with self._lock:
            slot = self._slots[key] = self._slots.get(key) or _Slot(self._make())
            self._slots.move_to_end(key)
        with slot.lock:
            yield slot.item
            size = slot.item.size
        with self._lock:
            if self._slots.get(key) is slot:
                self.size += size - slot.size
                slot.size = size
            # The newest stays whatever its size, or its every turn would build it again.
            while self.size > self._max_bytes and len(self._slots) > 1:
                self.size -= self._slots.popitem(last=False)[1].size
