"""Follows a growing file of JSON lines, since no hook is told what a model call used.

A cursor is plain JSON, to which a host adds what it has to remember of the rows:

    offset    where the unread rows begin
    since     calls before this time are not ours: a forked conversation opens with copies
    latest    when the newest call was written, which the host keeps up to date
"""

from __future__ import annotations

import json
import os

from ...client.spool import timestamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from .session import Json


def new_cursor(offset: int = 0) -> Json:
    return {"offset": offset, "since": timestamp()}


def size_of(path: str) -> int:
    try:
        return os.stat(path).st_size
    except (OSError, ValueError):
        return 0


def follow(path: str, cursor: Json, signs: tuple[bytes, ...], take: Callable[[Json], None]) -> None:
    """Give `take` each new row that holds one of the `signs`. Most are not worth parsing."""
    for line in _new_lines(path, cursor):
        if any(sign in line for sign in signs):
            try:
                take(json.loads(line))
            except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
                continue  # The format is the host's own, and a crash can tear a row.


def read_object(path: str) -> Json:
    """One of the small files that a host keeps beside its transcripts, or else empty."""
    try:
        with open(path, "rb") as file:
            content = json.load(file)
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def _new_lines(path: str, cursor: Json) -> Iterator[bytes]:
    size = size_of(path)
    if 0 < size < cursor["offset"]:
        # The host rewrote the file, so the time has to tell which calls are new.
        cursor.update(offset=0, since=max(cursor["since"], cursor.get("latest", "")))
    if size <= cursor["offset"]:
        return
    try:
        with open(path, "rb") as file:
            file.seek(cursor["offset"])
            for line in file:
                if not line.endswith(b"\n"):
                    return
                cursor["offset"] += len(line)
                yield line
    except OSError:
        return
