"""Finds Claude Code's transcripts, and reads each conversation with its subagents."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple

from skilld.errors import SkilldError
from skilld.history.books import Books
from skilld.history.claude_costs import host_rates
from skilld.history.claude_rows import read_rows
from skilld.history.claude_turns import HOST, TurnReader
from skilld.history.turns import Passed, Subagent, Turn, plausible
from skilld.hosts.claude_code.declaration import DECLARATION

# Compaction and other calls outside the conversation, kept among a session's subagents.
_SIDE_CALLS: Final = "calls.jsonl.record"
_MAX_OPENING_ROWS: Final = 1000


class _Transcript(NamedTuple):
    """Sorts oldest first, so that a conversation is read before its copies."""

    start_ms: int
    changed_ms: int
    path: Path
    size: int
    has_messages: bool


class ClaudeCodeHistory:
    host = HOST

    def __init__(self, path: Path | None, passed: Passed) -> None:
        self.place = path or Path(DECLARATION.home.path(), "projects")
        self._passed = passed
        self._transcripts = sorted(filter(None, map(self._describe, self._find())))
        if not (passed.failures or any(each.has_messages for each in self._transcripts)):
            raise SkilldError(
                f"{self.place} holds no Claude Code transcripts (JSON lines in UTF-8); "
                "if they are elsewhere, run `skilld import claude-code FOLDER`"
            )
        self._rates = host_rates([transcript.path for transcript in self._transcripts])
        self.size = sum(transcript.size for transcript in self._transcripts)

    def turns(self, books: Books, advance: Callable[[int], object]) -> Iterator[Turn]:
        paths = {transcript.path for transcript in self._transcripts}
        under: defaultdict[Path | None, deque[_Transcript]] = defaultdict(deque)
        for transcript in self._transcripts:
            owner = _owner(transcript.path)
            is_delegated = owner in paths and transcript.path.name != _SIDE_CALLS
            under[owner if is_delegated else None].append(transcript)
        for transcript in under[None]:
            waiting = under.pop(transcript.path, deque())
            for turn in self._read(transcript, books, advance):
                while waiting and waiting[0].start_ms < turn.next_start_ms:
                    child = waiting.popleft()
                    turns = self._read(child, books, advance)
                    turn.subagents.append(Subagent(child.start_ms, turns))
                yield turn
            # A forked skill that was typed leaves no call in the main transcript.
            for child in waiting:
                yield from self._read(child, books, advance)

    def _read(
        self, transcript: _Transcript, books: Books, advance: Callable[[int], object]
    ) -> Iterator[Turn]:
        path, owner = transcript.path, _owner(transcript.path)
        is_subagent = owner is not None or path.name.startswith("agent-")
        agent = path.stem.removeprefix("agent-") if is_subagent else None
        reader = TurnReader((owner or path).stem, agent, transcript.start_ms, self._passed)
        try:
            for turn in reader.read(read_rows(path, self._passed, advance)):
                self._keep_uncounted_calls(turn, books)
                for call in turn.calls:
                    call.host_rate = self._rates.get(call.model or "")
                yield turn
        except OSError as error:
            self._fail(error)

    def _keep_uncounted_calls(self, turn: Turn, books: Books) -> None:
        # A resumed, forked or compacted conversation repeats the rows of earlier turns.
        for stretch in turn.stretches:
            own = [call for call in stretch.calls if books.claim(call.id or "", turn.key)]
            self._passed.known_calls += len(stretch.calls) - len(own)
            stretch.calls = own
        if books.was_governed(turn, turn.lane):
            self._passed.governed_calls += turn.drop_calls()
        elif books.is_busy(turn.lane, turn.end_ms):
            self._passed.busy_lanes.add(turn.lane)
            turn.drop_calls()

    def _find(self) -> Iterator[Path]:
        if self.place.is_file():
            yield self.place
            top = self.place.with_suffix("") / "subagents"
        else:
            projects = self.place / "projects"
            top = projects if projects.is_dir() else self.place
        seen = set()
        walk = os.walk(top, onerror=self._fail, followlinks=True) if top.is_dir() else ()
        for folder, subfolders, names in walk:
            if (real := os.path.realpath(folder)) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            wanted = (name for name in names if name.endswith(".jsonl") or name == _SIDE_CALLS)
            yield from filter(Path.is_file, (Path(folder, name) for name in wanted))

    def _describe(self, path: Path) -> _Transcript | None:
        try:
            status = path.stat()
            rows = islice(read_rows(path, Passed(), int), _MAX_OPENING_ROWS)
            # A copy opens with bookkeeping rows of its own, which are dated later than its turns.
            first = next((row for row in rows if row.message or row.attachment), None)
        except OSError as error:
            self._fail(error)
            return None
        changed_ms = plausible(status.st_mtime_ns // 1_000_000)
        start_ms = (first and first.at_ms) or changed_ms
        return _Transcript(start_ms, changed_ms, path, status.st_size, first is not None)

    def _fail(self, error: OSError) -> None:
        self._passed.failures.append(f"cannot read {error.filename}: {error.strerror}")


def _owner(path: Path) -> Path | None:
    """The main transcript, for a file under `<session>/subagents/`."""
    for folder in path.parents[:3]:
        if folder.name == "subagents":
            return Path(f"{folder.parent}.jsonl")
    return None
