"""Cuts what clients send into lines, in bounded memory however many never end theirs."""

import logging
from typing import Any, Final, NamedTuple

from skilld import protocol
from skilld.protocol import MAX_LINE_BYTES

# Over all connections.
MAX_UNFINISHED_BYTES: Final = 64 * MAX_LINE_BYTES
# A line up to this length is not counted, and so never dropped.
SHORT_LINE_BYTES: Final = 4096

log = logging.getLogger("skilld")


class Dropped(NamedTuple):
    """The error that stands in the place of a line which was not kept."""

    code: int
    message: str


Line = bytes | Dropped

TOO_LONG: Final = Dropped(protocol.INVALID_REQUEST, "The line is over 1 MiB.")
CROWDED_OUT: Final = Dropped(
    protocol.UNAVAILABLE,
    f"Clients' unfinished lines took over {MAX_UNFINISHED_BYTES >> 20} MiB, and this one had been "
    "silent longest, so it was dropped. Send it again, without a pause.",
)


class UnfinishedLines:
    """Past the limit, the line that has been silent longest goes: an honest one ends at once."""

    def __init__(self) -> None:
        self.total_bytes = 0
        self._bytes_of: dict[Splitter, int] = {}
        self._has_warned = False

    def note(self, splitter: "Splitter", size_bytes: int) -> None:
        self.total_bytes -= self._bytes_of.pop(splitter, 0)
        if size_bytes > SHORT_LINE_BYTES:
            self._bytes_of[splitter] = size_bytes
            self.total_bytes += size_bytes
        while self.total_bytes > MAX_UNFINISHED_BYTES:
            silent = next(iter(self._bytes_of))
            self.total_bytes -= self._bytes_of.pop(silent)
            silent.drop()
            if not self._has_warned:
                self._has_warned = True
                log.warning("Clients leave long lines unfinished. The oldest are being dropped.")
        self._has_warned = self._has_warned and bool(self._bytes_of)


class Splitter:
    """One connection's lines."""

    __slots__ = ("_at_end", "_is_skipping", "_partial", "_unfinished")

    def __init__(self, unfinished: UnfinishedLines) -> None:
        self._unfinished = unfinished
        self._partial = bytearray()
        self._is_skipping = False
        # What to say when the line that is being skipped ends, so that replies stay in order.
        self._at_end: list[Line] = []

    def split(self, chunk: bytes) -> list[Line]:
        """The lines that end in the chunk, which must itself be within the limit of a line."""
        lines: list[Any] = chunk.split(b"\n")
        rest = lines.pop()
        if not (rest or self._partial or self._is_skipping):
            return lines
        if lines:
            lines[:1] = self._end(lines[0])
        if not self._is_skipping:
            self._partial += rest
        if len(self._partial) > MAX_LINE_BYTES:
            self._partial, self._is_skipping = bytearray(), True
            lines.append(TOO_LONG)
        self._unfinished.note(self, len(self._partial))
        return lines

    def drop(self) -> None:
        self._partial, self._is_skipping, self._at_end = bytearray(), True, [CROWDED_OUT]

    def close(self) -> None:
        self._unfinished.note(self, 0)

    def _end(self, tail: bytes) -> list[Line]:
        if self._is_skipping:
            said, self._at_end, self._is_skipping = self._at_end, [], False
            return said
        line, self._partial = b"".join((self._partial, tail)), bytearray()
        return [line if len(line) <= MAX_LINE_BYTES else TOO_LONG]
