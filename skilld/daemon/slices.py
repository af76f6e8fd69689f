"""Long work on the daemon's loop, cut up so that requests are served in between.

A thread would not do for work on the board, which changes with every request.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final, TypeVar

import msgspec
import trio
from msgspec import Raw

# Runs, accounts or lines. None takes much over 0.1 ms, and a request may wait for two slices.
SLICE_SIZE: Final = 50

Item = TypeVar("Item")


def slices(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + SLICE_SIZE] for start in range(0, len(items), SLICE_SIZE))


async def in_slices(parts: Iterable[Item], take: Callable[[Item], object]) -> None:
    for part in parts:
        take(part)
        await trio.lowlevel.checkpoint()


class JsonArray:
    """Rows are encoded as they come, since encoding them all at the end would stall too."""

    def __init__(self) -> None:
        self._texts: list[bytes] = []

    def extend(self, rows: Sequence[object]) -> None:
        if rows:
            self._texts.append(msgspec.json.encode(rows)[1:-1])

    def encoded(self) -> Raw:
        return Raw(b"[%b]" % b",".join(self._texts))


async def json_array(parts: Iterable[Sequence[object]]) -> Raw:
    array = JsonArray()
    await in_slices(parts, array.extend)
    return array.encoded()
