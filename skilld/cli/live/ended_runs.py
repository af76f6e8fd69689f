"""Finds an ended run in the ledger, with everything that ended under it."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Final, NamedTuple

from skilld.cli.live.remote import ambiguous, names_id
from skilld.cli.live.roots import job_of
from skilld.cli.shared.output import warn
from skilld.cli.shared.progress import Progress
from skilld.hosts import read_lane
from skilld.ledger import reader
from skilld.ledger.archive import ledger_files
from skilld.ledger.conversion import as_record
from skilld.ledger.reader import Line, Skipped
from skilld.model import Record
from skilld.report.repricing import Repricer

# What every JSON writer leaves as it is, so that it can be looked for before decoding.
_NEVER_ESCAPED: Final = re.compile(r"[A-Za-z0-9_.: -]+")


class EndedRun(NamedTuple):
    record: Record
    # Its descendants, and spend that was reported late, in the order in which they ended.
    under: list[Record]


def find_ended(state: Path, word: str, repricer: Repricer) -> EndedRun | None:
    """The run that has `word` as its id or its tail, else the last run of that job or skill."""
    matches: dict[str, Line] = {}
    last: Line | None = None
    skipped = Skipped()
    for line in _lines_near(state, [word], skipped):
        if names_id(word, line.run):
            matches[line.run] = line
        elif _is_run_of(word, line) and (not last or line.t >= last.t):
            last = line
    warn(skipped.warnings())
    if word not in matches and len(matches) > 1:
        raise ambiguous(word, matches.values())
    if (found := matches.get(word) or next(iter(matches.values()), last)) is None:
        return None
    under = sorted(
        _under(state, found, is_job=not matches and job_of(found) == word), key=lambda line: line.t
    )
    repricer.fill([found, *under])
    return EndedRun(as_record(found), [as_record(line) for line in under])


def _is_run_of(name: str, line: Line) -> bool:
    if line.source == "late":
        return False
    is_job = line.parent is None and job_of(line) == name and not _is_aside(line)
    return is_job or line.skill == name


def _is_aside(line: Line) -> bool:
    """Whether it ran beside its conversation's turns, as a host's review or a title does."""
    return line.lane is not None and read_lane(line.lane)[0] != line.lane


def _under(state: Path, top: Line, is_job: bool) -> list[Line]:
    """A generation at a time, since a child's line can come before or after its parent's."""
    found: list[Line] = []
    if is_job and top.lane:
        start_seconds = top.t.timestamp() - (top.wall_ms + top.wait_ms) / 1000
        found += (
            line
            for line in _lines_near(state, [top.lane], Skipped())
            if line.parent is None
            and _is_aside(line)
            and read_lane(line.lane or "")[0] == top.lane
            and line.t.timestamp() >= start_seconds
        )
    seen = parents = {line.run for line in (top, *found)} - {""}
    while parents:
        near = _lines_near(state, parents, Skipped())
        children = [line for line in near if line.parent in parents and line.run not in seen]
        if top.parent is not None:
            # A skill that only followed it was not called by it.
            children = [line for line in children if line.sponsor is None or line.sponsor in seen]
        found += children
        parents = {line.run for line in children if line.source != "late"} - {""}
        seen = seen | parents
    return found


def _lines_near(state: Path, words: Collection[str], skipped: Skipped) -> Iterator[Line]:
    """At least every line that has one of `words` in it."""
    is_plain = all(map(_NEVER_ESCAPED.fullmatch, words))
    needle = re.compile("|".join(map(re.escape, words)).encode() if is_plain else b"")
    with reader.naming_failures(state):
        paths = ledger_files(state)
    with Progress("Reading the ledger", len(paths)) as progress:
        for path in paths:
            with reader.naming_failures(path), reader.open_file(path) as file:
                for chunk in reader.chunks(file, skipped):
                    if needle.search(chunk):
                        yield from reader.decode(chunk, skipped)
                    progress.advance(0)
            progress.advance()
