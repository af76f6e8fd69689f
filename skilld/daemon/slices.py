"""Long work on the daemon's loop, cut up so that requests are served in between.

A thread would not do for work on the board, which changes with every request.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Final, TypeVar

import msgspec
import trio

# Runs, accounts or lines. None takes much over 0.1 ms, and a request may wait for two slices.
SLICE_SIZE: Final = 50

Item = TypeVar("Item")


def slices(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[start : start + SLICE_SIZE] for start in range(0, len(items), SLICE_SIZE))


async def in_slices(parts: Iterable[Item], take: Callable[[Item], object]) -> None:
    for part in parts:
        take(part)
        await trio.lowlevel.checkpoint()


class Pieces(list[bytes]):
    """JSON text that is sent as it stands, since copying megabytes of it would stall too."""


class JsonArray:
    """Rows, encoded as they come."""

    def __init__(self) -> None:
        self.pieces = Pieces()

    def extend(self, rows: Sequence[object]) -> None:
        if rows:
            separator = b"," if self.pieces else b""
            self.pieces.append(separator + msgspec.json.encode(rows)[1:-1])


async def json_array(parts: Iterable[Sequence[object]]) -> JsonArray:
    array = JsonArray()
    await in_slices(parts, array.extend)
    return array


def json_object(fields: Mapping[str, object]) -> Pieces:
    """Any of the values may be a `JsonArray`."""
    pieces = Pieces([b"{"])
    for number, (name, value) in enumerate(fields.items()):
        pieces.append((b"," if number else b"") + msgspec.json.encode(name) + b":")
        if isinstance(value, JsonArray):
            pieces += (b"[", *value.pieces, b"]")
        else:
            pieces.append(msgspec.json.encode(value))
    pieces.append(b"}")
    return pieces
