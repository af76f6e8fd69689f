"""Recognises the lines that an earlier file already held."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Final

from skilld.ledger.reader import Line

_BUCKETS: Final = 1 << 14
_DIGEST_BYTES: Final = 8
# Not the line's bytes, which change when another tool rewrites it, and not `run` alone, which
# the shortest lines lack.
_identity: Final = attrgetter("run", "t", "skill", "profile", "tokens", "tool_calls", "wall_ms")


class Overlap:
    """Keeps 8 bytes for each line, where a set would need 70.

    Equal lines within one file are separate runs, so a line counts as often as it appears in the
    file that has most of it.
    """

    def __init__(self) -> None:
        self.duplicates = 0
        self._earlier = [bytearray() for _ in range(_BUCKETS)]

    def unseen(self, batches: Iterable[list[Line]]) -> Iterator[list[Line]]:
        """Pass on one file's batches, less the lines that were in the files before it."""
        this_file = [bytearray() for _ in range(_BUCKETS)]
        for lines in batches:
            fresh = []
            for line, number in zip(lines, map(hash, map(_identity, lines)), strict=True):
                digest = number.to_bytes(_DIGEST_BYTES, signed=True)
                this_file[number % _BUCKETS] += digest
                bucket = self._earlier[number % _BUCKETS]
                if (at := bucket.find(digest)) < 0:
                    fresh.append(line)
                else:
                    del bucket[at : at + _DIGEST_BYTES]
            self.duplicates += len(lines) - len(fresh)
            yield fresh
        for bucket, digests in zip(self._earlier, this_file, strict=True):
            bucket += digests
