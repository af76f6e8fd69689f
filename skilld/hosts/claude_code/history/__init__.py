"""Finds Claude Code's transcripts: one for each conversation, and one for each subagent."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Final

from skilld.history.reading import Skipped, find_files, plausible, unix_ms
from skilld.history.sessions import Session
from skilld.history.steps import Step
from skilld.hosts.claude_code.declaration import DECLARATION
from skilld.hosts.claude_code.history.costs import host_rates
from skilld.hosts.claude_code.history.rows import read_rows
from skilld.hosts.claude_code.history.steps import StepReader

# Compaction and other calls outside the conversation, kept among a session's subagents.
_SIDE_CALLS: Final = "calls.jsonl.record"


def default_place() -> Path:
    return DECLARATION.home.path() / "projects"


def sessions(place: Path, skipped: Skipped) -> Iterator[Session]:
    """A session's id is its file, since copies may share a name. Each call says whose it is."""
    if place.is_file():
        tops = [place, place.with_suffix("") / "subagents"]
    else:
        tops = [place / "projects" if (place / "projects").is_dir() else place]
    paths = [path for top in tops for path in find_files(top, skipped, "*.jsonl", _SIDE_CALLS)]
    rates = host_rates(paths)
    for changed_ms, path in sorted((_changed_ms(path), path) for path in paths):
        if session := _session(path, changed_ms, rates, skipped):
            yield session


def _session(
    path: Path, changed_ms: int, rates: Mapping[str, float | None], skipped: Skipped
) -> Session | None:
    unread = Skipped(failures=skipped.failures)
    # A copy opens with bookkeeping rows of its own, which are dated later than its turns.
    first = next((row for row in read_rows(path, unread) if row.message or row.attachment), None)
    if first is None:
        skipped.unreadable_rows += unread.unreadable_rows
        return None
    owner, start_ms = _owner(path), unix_ms(first.timestamp) or changed_ms
    session = Session(str(path), start_ms, profile=DECLARATION.name, workdir=first.cwd)
    agent = None
    if owner is not None or path.name.startswith("agent-"):
        agent = path.stem.removeprefix("agent-")
        session.conversation = first.session_id or (owner or path).stem
        if owner is not None and path.name != _SIDE_CALLS:
            session.parent = str(owner)
    session.steps = _steps(session.id, (owner or path).stem, agent, start_ms, rates, skipped)
    return session


def _steps(
    path: str,
    name: str,
    agent: str | None,
    start_ms: int,
    rates: Mapping[str, float | None],
    skipped: Skipped,
) -> Iterator[Step]:
    yield from StepReader(name, agent, start_ms, rates).read(read_rows(Path(path), skipped))


def _changed_ms(path: Path) -> int:
    try:
        return plausible(path.stat().st_mtime_ns // 1_000_000)
    except OSError:
        return plausible(0)  # Reading it tells why.


def _owner(path: Path) -> Path | None:
    """The main transcript, for a file under `<session>/subagents/`."""
    for folder in path.parents[:3]:
        if folder.name == "subagents":
            return Path(f"{folder.parent}.jsonl")
    return None
