"""Lists whose items are in memory only while they are used, as the batches of a data set are."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from normscope.models.facts.array_store import ArrayStore

Item = TypeVar("Item")
Origin = TypeVar("Origin")


class _Computed(Sequence[Item]):
    def __init__(self, compute: Callable[[Any], Item], sources: Sequence[Any]) -> None:
        self._compute = compute
        self._sources = sources

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: Any) -> Any:
        return self._compute(self._sources[index])


def mapped(compute: Callable[[Origin], Item], sources: Sequence[Origin]) -> Sequence[Item]:
    """Return a list that computes an item from its source each time that it is asked for."""
    return _Computed(compute, sources)


def on_disk(items: Iterable[Item]) -> Sequence[Item]:
    """Write items to a temporary file, one after the other, and return the way to read them."""
    store = ArrayStore()
    entries = [store.keep(np.frombuffer(pickle.dumps(item), np.uint8)) for item in items]
    # The file has no name, so it holds only what this process has written.
    return mapped(lambda entry: pickle.loads(entry.read().data), entries)
