"""Locks cover absolute paths, and overlap by whole components: /a covers /a/x, and not /ab."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Final, Generic, TypeVar

Value = TypeVar("Value")

# To try each folder of a path takes time in the square of its length.
LONG_PATH_CHARS: Final = 256


def overlap(one: str, other: str) -> bool:
    one, other = _as_folder(one), _as_folder(other)
    return one.startswith(other) or other.startswith(one)


def _as_folder(path: str) -> str:
    return path if path.endswith("/") else path + "/"


class PathIndex(Generic[Value]):
    """A value for each path, and the overlapping ones without a look at the rest."""

    def __init__(self, empty: Callable[[], Value]) -> None:
        self._empty = empty
        self.values: dict[str, Value] = {}
        self._sorted: list[str] = []

    def open(self, path: str) -> Value:
        if path not in self.values:
            self.values[path] = self._empty()
            insort(self._sorted, path)
        return self.values[path]

    def close_if_empty(self, path: str) -> None:
        if not self.values[path]:
            del self.values[path]
            del self._sorted[bisect_left(self._sorted, path)]

    def overlapping(self, path: str) -> Iterator[tuple[str, Value]]:
        return chain(self.around(path), self.inside(path)) if self.values else iter(())

    def around(self, path: str) -> Iterator[tuple[str, Value]]:
        """The path itself, and the folders that it is in."""
        above = path
        while above != "/":
            if above in self.values:
                yield above, self.values[above]
            if len(above) > LONG_PATH_CHARS:
                above = above[: self._shared_chars(above) + 1]
            above = above.rpartition("/")[0] or "/"
        if "/" in self.values:
            yield "/", self.values["/"]

    def inside(self, path: str) -> Iterator[tuple[str, Value]]:
        folder = _as_folder(path)
        for index in range(bisect_right(self._sorted, folder), len(self._sorted)):
            below = self._sorted[index]
            if not below.startswith(folder):
                break
            yield below, self.values[below]

    def _shared_chars(self, path: str) -> int:
        """No folder of the path that is here is longer, since the entry before starts with each."""
        before = self._sorted[bisect_left(self._sorted, path) - 1] if self._sorted else ""
        return bisect_left(
            range(len(path)), True, key=lambda n: not before.startswith(path[: n + 1])
        )
