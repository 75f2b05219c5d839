"""Remembering the last few results of a costly step. `lru_cache` cannot drop or test a key."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


class Memo(LRUCache, Generic[T]):
    """Holds the values of the `size` most recently used keys."""

    def __init__(self, size: int = 1) -> None:
        super().__init__(size)

    def __call__(self, key: object, compute: Callable[[], T]) -> T:
        """Return the value for a key, computed only if it is not held."""
        return self[key] if key in self else self.setdefault(key, compute())

    def without(self, unwanted: Callable[[Any], bool]) -> "Memo[T]":
        """Return a copy that lacks some keys."""
        copy: Memo[T] = Memo(self.maxsize)
        copy.update(item for item in self.items() if not unwanted(item[0]))
        return copy
