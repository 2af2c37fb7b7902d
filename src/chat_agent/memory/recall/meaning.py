"""One turn's use of the embedding model, which the turn can always do without."""

from functools import partial

import numpy as np

from chat_agent.memory.recall.embedder import Embedder
from chat_agent.memory.recall.index import Index
from chat_agent.memory.recall.passages import Wanted
from chat_agent.memory.recall.stored.collection import Collection
from chat_agent.models.errors import ModelError


class Meaning:
    """Gets the vectors that one prompt needs, and keeps the reason if it had to go by words.

    `texts` is the collection that stores the vectors of indexes in memory. With no embedder,
    every method does nothing.
    """

    def __init__(self, embedder: Embedder | None, texts: Collection) -> None:
        self.model = embedder.model if embedder else 0
        self._embedder = embedder
        self._texts = texts
        self._length: int | None = None
        self._failure = ""
        self._waiting = 0

    @property
    def shortfall(self) -> str:
        """Why recall went by words alone, wholly or in part, or "" if it did not."""
        if self._failure:
            return f"Recall went by words alone. {self._failure}"
        if self._waiting:
            passages = "1 passage" if self._waiting == 1 else f"{self._waiting:,} passages"
            return f"Recall went by words alone for {passages} still being indexed."
        return ""

    def vector(self, question: str) -> np.ndarray | None:
        """Return a question's vector, if it comes promptly."""
        if not self._embedder or not question or self._failure:
            return None
        try:
            vector = self._embedder.question(question)
        except ModelError as error:
            self._failure = str(error)
            return None
        self._length = len(vector)
        return vector

    def add_to(self, index: Index, source: str, wanted: Wanted) -> None:
        """Give an index its stored vectors, and have the others made as part of `source`."""
        if self._embedder:
            find = partial(self._embedder.vectors, self._texts, source, self._length)
            self._waiting += index.add_vectors(find, self._length, wanted)

    def fill(self, collection: Collection, besides: str = "") -> None:
        """Have a stored collection's missing vectors made. The source `besides` is not searched."""
        if self._embedder:
            self._waiting += collection.count_unembedded(self.model, besides)
            self._embedder.fill(collection)
