"""Follows the ledger as the daemon writes and rotates it. Lines stay as they were written."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, Self

from skilld.ledger.appender import end_of_last_line
from skilld.ledger.archive import rotated_names
from skilld.ledger.reader import (
    Line,
    Skipped,
    chunks,
    decode,
    naming_failures,
    open_file,
    snapshot,
)
from skilld.locations import LEDGER_NAME


class Written(NamedTuple):
    line: Line
    text: bytes


class Follower:
    """Gives each line that `select` keeps exactly once: call `recent`, then `fresh` in a loop."""

    def __init__(self, state: Path, select: Callable[[list[Line]], list[Line]]) -> None:
        self.skipped = Skipped()
        self._state = state
        self._select = select
        self._open = ExitStack()
        self._rotated: list[Path] = []
        self._current: BufferedReader | None = None
        self._position = 0

    def __enter__(self) -> Self:
        self._reopen()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def recent(self, count: int | None) -> Iterable[Written]:
        """The last `count` lines so far, or with `None` all of them."""
        if count is None:
            return self._all_of(self._rotated)
        if not count and self._current:
            self._position = end_of_last_line(self._current.fileno())
        lines = deque(self._unread(), count)
        for path in reversed(self._rotated):
            if len(lines) == count:
                break
            lines.extendleft(reversed(deque(self._whole(path), count - len(lines))))
        return lines

    def since(self, unix_seconds: float) -> Iterator[Written]:
        """In place of `recent`: all the lines of the files that were written to since then."""
        for path in self._rotated:
            with open_file(path) as file:
                if os.fstat(file.fileno()).st_mtime >= unix_seconds:
                    yield from self._decoded(chunks(file, self.skipped))
        yield from self._unread()

    def fresh(self) -> Iterator[Written]:
        """What has been written since the last call."""
        # Asked first, because a file that has been renamed gets no more lines.
        replaced = self._replaced()
        yield from self._unread()
        if replaced:
            known, was_open = set(self._rotated), self._current is not None
            self._reopen()
            new = [path for path in self._rotated if path not in known]
            yield from self._all_of(new[1:] if was_open else new)

    def _replaced(self) -> bool:
        if self._current is None or set(rotated_names(self._state)) - set(self._rotated):
            return True
        try:
            named = os.stat(self._state / LEDGER_NAME)
        except FileNotFoundError:
            return True
        return not os.path.samestat(named, os.fstat(self._current.fileno()))

    def _reopen(self) -> None:
        self._open.close()
        self._rotated, self._current = self._open.enter_context(snapshot(self._state))
        self._position = 0

    def _all_of(self, rotated: list[Path]) -> Iterator[Written]:
        for path in rotated:
            yield from self._whole(path)
        yield from self._unread()

    def _whole(self, path: Path) -> Iterator[Written]:
        with naming_failures(path), open_file(path) as file:
            yield from self._decoded(chunks(file, self.skipped))

    def _unread(self) -> Iterator[Written]:
        """A last line without its end is still being written, and is left for the next call."""
        if self._current is None:
            return
        end = end_of_last_line(self._current.fileno())
        start, self._position = self._position if self._position <= end else 0, end
        # A reader of its own, as an old buffer could hold a torn line that has since been cut off.
        with open(self._current.fileno(), "rb", closefd=False) as file:
            file.seek(0)
            yield from self._decoded(chunks(file, self.skipped, range(start, end)))

    def _decoded(self, texts: Iterable[bytes]) -> Iterator[Written]:
        for chunk in texts:
            for text in chunk.splitlines():
                for line in self._select(decode(text, self.skipped)):
                    yield Written(line, text)
