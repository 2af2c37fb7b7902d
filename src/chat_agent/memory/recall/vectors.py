"""Vectors: the forms that they are stored in, and a table of them in memory."""

import hashlib
from collections.abc import Sequence

import numpy as np


def digest(*parts: str) -> int:
    """Hash texts to a positive number that a database's 64-bit integer can hold."""
    joined = "\0".join(parts).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(joined, digest_size=8).digest()) >> 1


def unit(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Scale a vector, or each row of several, to length 1."""
    vectors = np.asarray(values, dtype=np.float32)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def packed(vector: np.ndarray) -> bytes:
    """Keep a byte for each number, which moves a cosine by about a thousandth."""
    return bytes(np.rint(vector * 127 / (np.abs(vector).max(initial=0) or 1)).astype(np.int8))


def unpacked(stored: bytes) -> np.ndarray:
    """Undo `packed`."""
    return unit(np.frombuffer(stored, np.int8))


def signs(stored: bytes) -> bytes:
    """Keep a bit for each number of a packed vector. Similar vectors differ in few of these."""
    return np.packbits(np.frombuffer(stored, np.int8) > 0).tobytes()


def cosines(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return the cosine of each row with the vector. All must have length 1."""
    # The `@` operator would wake BLAS's threads and leave them spinning.
    return np.asarray(np.einsum("ij,j->i", rows, vector))


class Vectors:
    """Holds vectors by number. A number that has none has a row of NaN."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 0), np.float32)
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def size(self) -> int:
        """How many bytes it holds."""
        return self._rows.nbytes

    @property
    def length(self) -> int | None:
        """How many numbers each vector has, once there is one."""
        return self._rows.shape[1] or None

    def put(self, number: int, vector: np.ndarray) -> None:
        """Keep a vector. One of another length, such as a refused text's empty one, is ignored."""
        if len(vector) != (self.length or len(vector) or None):
            return
        if number >= len(self._rows):
            more = np.full((number * 5 // 4 + 16 - len(self._rows), len(vector)), np.nan, "f4")
            self._rows = np.concatenate([self._rows, more]) if self.length else more
        self._rows[number], self._last = vector, None

    def drop(self, number: int) -> None:
        """Forget a number's vector."""
        self._rows[number : number + 1], self._last = np.nan, None

    def similarities(self, vector: np.ndarray | None, count: int) -> np.ndarray:
        """Return the vector's cosine with each of the first `count` numbers."""
        result = np.full(count, np.nan)
        if vector is not None and len(vector) == self.length:
            # One search asks twice, so the last answer is kept.
            if self._last is None or self._last[0] is not vector:
                self._last = vector, cosines(self._rows, vector)
            result[: len(self._rows)] = self._last[1][:count]
        return result
