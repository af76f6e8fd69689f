"""Reads a host's files without changing them, and notes what cannot be read."""

import codecs
import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, Final, TypeVar

import msgspec

from skilld.text import counted

MAX_NAME_CHARS: Final = 256
# A row can hold a pasted image or a whole file.
MAX_ROW_BYTES: Final = 16 << 20
# The starts of 1971 and of 3000. A time outside them comes from a broken clock.
EARLIEST_MS: Final = 31_536_000_000
NEVER_MS: Final = 32_503_680_000_000

_UNREADABLE: Final = (msgspec.DecodeError, ValueError, RecursionError)
_decoder: Final[Callable[[Any], msgspec.json.Decoder[Any]]] = cache(msgspec.json.Decoder)

Row = TypeVar("Row")


@dataclass
class Skipped:
    """What an import read and did not add."""

    unreadable_rows: int = 0
    known_calls: int = 0
    governed_calls: int = 0
    busy_lanes: set[str] = field(default_factory=set)
    failures: list[str] = field(default_factory=list)
    # A host makes its database before its first session, so an empty one is no mistake.
    has_database: bool = False

    def for_later(self) -> Iterator[str]:
        """A sentence on what a later import will add, if there is any."""
        if self.busy_lanes:
            yield (
                f"Left out {counted(len(self.busy_lanes), 'conversation')} with work that the "
                "daemon has yet to record; import again later."
            )

    def fail(self, error: OSError) -> None:
        self.cannot_read(error.filename, error.strerror)

    def cannot_read(self, path: object, cause: object) -> None:
        if (failure := f"cannot read {path}: {cause}") not in self.failures[-1:]:
            self.failures.append(failure)


def find_files(place: Path, skipped: Skipped, *globs: str) -> Iterator[Path]:
    """The files at any depth whose names fit a glob, or `place` itself if it is a file."""
    if place.is_file():
        yield place
    seen = set()
    walk = os.walk(place, onerror=skipped.fail, followlinks=True) if place.is_dir() else ()
    for folder, subfolders, names in walk:
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        wanted = (name for name in names if any(fnmatchcase(name, glob) for glob in globs))
        yield from filter(Path.is_file, (Path(folder, name) for name in wanted))


def json_rows(
    path: Path,
    kind: type[Row],
    skipped: Skipped,
    matters: Callable[[dict[str, Any]], bool] = lambda _: True,
    row_start: bytes = b"",
) -> Iterator[Row]:
    """A file's JSON lines, as a `Struct` or a `dict`. A torn or over-long one is counted.

    Args:
        matters: whether a row that does not fit `kind` is counted too.
        row_start: how each row begins. After a crash, the next is appended to the torn one.
    """
    try:
        with path.open("rb") as file:
            while line := file.readline(MAX_ROW_BYTES):
                if len(line) == MAX_ROW_BYTES and not line.endswith(b"\n"):
                    skipped.unreadable_rows += 1
                    while (rest := file.readline(1 << 20)) and not rest.endswith(b"\n"):
                        pass
                    continue
                try:
                    row = _json_row(line, kind, matters)
                except _UNREADABLE:
                    skipped.unreadable_rows += 1
                    row = None
                    with suppress(*_UNREADABLE):
                        row = _json_row(line[max(0, line.rfind(row_start)) :], kind, matters)
                if row is not None:
                    yield row
    except OSError as error:
        skipped.cannot_read(path, error.strerror)


def _json_row(
    line: bytes, kind: type[Row], matters: Callable[[dict[str, Any]], bool]
) -> Row | None:
    with suppress(*_UNREADABLE):
        row: Row = _decoder(kind).decode(line)
        return row
    line = line.removeprefix(codecs.BOM_UTF8).strip(b"\0 \t\r\n")
    if not line:
        return None
    # JavaScript cuts text in the middle of an emoji, which only the standard parser forgives.
    fields = json.loads(line.decode(errors="replace"))
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError:
        if isinstance(fields, dict) and not matters(fields):
            return None
        raise


class Database:
    """A host's SQLite file, as it was at the first query. It closes when it is let go."""

    def __init__(self, path: Path, skipped: Skipped) -> None:
        self._path, self._skipped = path, skipped
        self._sql: sqlite3.Connection | None = None
        skipped.has_database = True

    def __del__(self) -> None:
        if self._sql is not None:
            self._sql.close()

    def rows(self, query: str, *values: object) -> Iterator[sqlite3.Row]:
        """A query's rows. They end early, with a failure noted, in a damaged or foreign file."""
        try:
            self._sql = self._sql or self._connect()
            yield from self._sql.execute(query, values)
        except sqlite3.Error as error:
            self._skipped.cannot_read(self._path, error)

    def columns(self, table: str) -> set[str]:
        """The names of a table's columns; none if there is no such table."""
        return {row["name"] for row in self.rows("SELECT name FROM pragma_table_info(?)", table)}

    def _connect(self) -> sqlite3.Connection:
        path = self._path.resolve()
        # Without a log nobody is writing, and even a read-only connection would create one.
        in_use = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
        mode = "mode=ro" if in_use else "immutable=1"
        sql = sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)
        sql.row_factory = sqlite3.Row
        sql.text_factory = lambda data: data.decode(errors="replace")
        sql.execute("BEGIN")
        return sql


def unix_ms(text: str | None) -> int | None:
    """The time that an ISO 8601 text gives, unless it is none or comes from a broken clock."""
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    at_ms = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    return at_ms if at_ms == plausible(at_ms) else None


def plausible(at_ms: int) -> int:
    return min(max(at_ms, EARLIEST_MS), NEVER_MS - 1)


def clean_name(text: str) -> str:
    """A name that is short, and free of the half characters that JSON allows and UTF-8 does not."""
    return text.strip()[:MAX_NAME_CHARS].encode(errors="replace").decode()
