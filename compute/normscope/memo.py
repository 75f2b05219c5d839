"""Remembering the last few results of a costly step. `lru_cache` cannot drop or test a key."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """Holds the values of the `size` most recently used keys."""

    def __init__(self, size: int = 1) -> None:
        self._size = size
        self._values: dict[object, T] = {}

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[T]:
        return iter(self._values.values())

    def __call__(self, key: object, compute: Callable[[], T]) -> T:
        """Return the value for a key, computed only if it is not held."""
        value = self._values.pop(key) if key in self._values else compute()
        self._values[key] = value
        if len(self._values) > self._size:
            del self._values[next(iter(self._values))]
        return value

    def without(self, unwanted: Callable[[Any], bool]) -> "Memo[T]":
        """Return a copy that lacks some keys."""
        copy: Memo[T] = Memo(self._size)
        copy._values = {key: value for key, value in self._values.items() if not unwanted(key)}
        return copy

    def clear(self) -> None:
        self._values.clear()
