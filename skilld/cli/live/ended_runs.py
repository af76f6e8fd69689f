"""Finds an ended run in the ledger."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final, NamedTuple

from skilld.cli.live.remote import ambiguous, names_id
from skilld.cli.shared.output import warn
from skilld.cli.shared.progress import Progress
from skilld.ledger import reader
from skilld.ledger.archive import ledger_files
from skilld.ledger.conversion import as_record
from skilld.ledger.reader import Line, Skipped
from skilld.model import Record

# What every JSON writer leaves as it is, so that it can be looked for before decoding.
_NEVER_ESCAPED: Final = re.compile(r"[A-Za-z0-9_.:-]+")


class EndedRun(NamedTuple):
    record: Record
    # Its children, and spend that was reported late.
    under: list[Record]


def find_ended(state: Path, word: str) -> EndedRun | None:
    """The run that has `word` as its id or its tail, else the last run of that skill."""
    matches: dict[str, Line] = {}
    under: list[Line] = []
    last: Line | None = None
    skipped = Skipped()
    for line in _lines_near(state, word, skipped):
        if names_id(word, line.run):
            matches[line.run] = line
        elif line.skill == word and line.source != "late" and (not last or line.t >= last.t):
            last = line
        if line.parent and names_id(word, line.parent):
            under.append(line)
    warn(skipped.warnings())
    if word not in matches and len(matches) > 1:
        raise ambiguous(word, matches.values())
    if found := matches.get(word) or next(iter(matches.values()), None):
        return _with_children(found, under)
    if last is None:
        return None
    lines = _lines_near(state, last.run, Skipped()) if last.run else ()
    return _with_children(last, [line for line in lines if line.parent == last.run])


def _with_children(found: Line, under: list[Line]) -> EndedRun:
    return EndedRun(as_record(found), [as_record(x) for x in under if x.parent == found.run])


def _lines_near(state: Path, word: str, skipped: Skipped) -> Iterator[Line]:
    """At least every line with a string that ends in `word`."""
    needle = f'{word}"'.encode() if _NEVER_ESCAPED.fullmatch(word) else b""
    with reader.naming_failures(state):
        paths = ledger_files(state)
    with Progress("Reading the ledger", len(paths)) as progress:
        for path in paths:
            with reader.naming_failures(path), reader.open_file(path) as file:
                for chunk in reader.chunks(file, skipped):
                    if needle in chunk:
                        yield from reader.decode(chunk, skipped)
                    progress.advance(0)
            progress.advance()
