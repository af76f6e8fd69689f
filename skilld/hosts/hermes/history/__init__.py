"""Reads Hermes' history, which has exact totals for each session and none for a call.

What the ledger lacks of a conversation's totals is shared among the turns that it lacks, in
proportion to their text. So the totals are exact after any number of imports, and the shares are
estimates.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Final, cast

from skilld.errors import SkilldError
from skilld.history.counted import Counted
from skilld.history.reading import Database, Skipped
from skilld.history.sessions import Session
from skilld.history.turns import Turn, turn_key
from skilld.hosts.hermes.adapter.places import HOST, ORIGINS, given_name, job_id_of, lane_of
from skilld.hosts.hermes.declaration import DECLARATION
from skilld.hosts.hermes.history.database import State, StoredSession
from skilld.hosts.hermes.history.shares import share, unpaid
from skilld.hosts.hermes.history.turns import read_turns
from skilld.hosts.hermes.jobs import stored_jobs
from skilld.hosts.hermes.profiles import profile_homes
from skilld.model import DEFAULT_PROFILE, Origin, Spend

DATABASE_NAME: Final = "state.db"


def default_place() -> Path:
    return profile_homes().get(DEFAULT_PROFILE) or DECLARATION.home.path()


def sessions(place: Path, skipped: Skipped) -> Iterator[Session]:
    homes = [place, *sorted(place.glob("profiles/[!.]*"))]
    for file in [place] if place.is_file() else [home / DATABASE_NAME for home in homes]:
        if file.is_file():
            yield from _conversations(file.absolute(), skipped)


@dataclass(eq=False, kw_only=True)
class _Conversation(Session):
    """A session, and the sequels in which it went on after each compression."""

    state: State
    parts: list[StoredSession]

    def turns(self, host: str, counted: Counted, skipped: Skipped) -> Iterator[Turn]:
        turns = [turn for part in self.parts for turn in self._turns(part)]
        turns = turns or [self._bare_turn(lane_of(self.id), "", self.start_ms)]
        for turn, following in pairwise(turns):
            turn.next_start_ms = following.start_ms
        for turn in [*turns, *self._settle(turns, counted, skipped)]:
            turn.origin, turn.job, turn.workdir = self.origin, self.job, self.workdir
            turn.conversation, turn.is_estimated = lane_of(self.conversation), True
            turn.is_counted = not (turn.calls or counted.has_turn(turn.key))
            yield turn

    def _turns(self, part: StoredSession) -> list[Turn]:
        turns = read_turns(part, self.state.messages(part.id), self.profile)
        if part.parent and not part.is_subagent:
            # A branch or a sequel opens with copies of its parent's messages.
            made = sum(bill.spend.model_calls for bill in part.bills if not bill.task)
            calls = [call for turn in turns for call in turn.calls]
            copies = set(map(id, calls[: max(0, len(calls) - made)]))
            for turn in turns:
                turn.drop_calls(lambda call: id(call) in copies)
        return turns

    def _settle(self, turns: list[Turn], counted: Counted, skipped: Skipped) -> list[Turn]:
        """Give each new call its share. Returns turns for the spend that no message explains."""
        lanes, end_ms = [lane_of(part.id) for part in self.parts], turns[-1].end_ms
        if any(counted.is_busy(lane, end_ms) for lane in lanes):
            skipped.busy_lanes.add(lanes[0])
            for turn in turns:
                turn.drop_calls()
            return []
        spent = counted.spent_in(lanes)
        bills = [bill for part in self.parts for bill in part.bills if not bill.task]
        due, surplus = unpaid(bills, spent)
        for turn in turns:
            if any(counted.was_governed(turn, lane) for lane in lanes):
                skipped.governed_calls += turn.drop_calls()
            elif (spent != Spend() and not due) or counted.has_turn(turn.key):
                skipped.known_calls += turn.drop_calls()
        calls = [call for turn in turns for call in turn.calls]
        rest = self._bare_turn(lanes[-1], _mark(spent), end_ms)
        rest.steps += share(due or (bills[:1] if calls else []), calls, end_ms)
        return [turn for turn in (rest, *self._side_jobs(counted, surplus)) if turn.steps]

    def _side_jobs(self, counted: Counted, surplus: Spend) -> Iterator[Turn]:
        """Each has a lane of its own. An adapter charges them to the turn, which is `surplus`."""
        for part in self.parts:
            for task in dict.fromkeys(bill.task for bill in part.bills if bill.task):
                lane = f"{lane_of(part.id)}/{task}"
                spent = counted.spent_in([lane])
                due, _ = unpaid([bill for bill in part.bills if bill.task == task], spent)
                due, surplus = unpaid(due, surplus)
                turn = self._bare_turn(lane, _mark(spent), part.start_ms)
                turn.steps += share(due, [], part.start_ms)
                yield turn

    def _bare_turn(self, lane: str, mark: str, at_ms: int) -> Turn:
        return Turn(lane, self.profile, at_ms, turn_key(HOST, lane, mark))


def _conversations(file: Path, skipped: Skipped) -> Iterator[Session]:
    home, state = file.parent, State(Database(file, skipped), skipped)
    profile = home.name if home.parent.name == "profiles" else DEFAULT_PROFILE
    names = _job_names(home)
    by_part: dict[str, _Conversation] = {}
    for stored in state.sessions():
        above = by_part.get(stored.parent or "")
        last = above.parts[-1] if above else None
        is_cut_off = last and last.id == stored.parent and last.was_compressed
        if above and is_cut_off and (above.parent or not stored.is_subagent):
            above.parts.append(stored)
            by_part[stored.id] = above
            continue
        new = _Conversation(stored.id, stored.start_ms, state=state, parts=[stored])
        new.profile, new.workdir = profile, stored.workdir
        if above and stored.is_subagent:
            new.parent, new.conversation = above.id, above.conversation
            new.origin, new.job = above.origin, above.job
        else:
            job = job_id_of(stored.id)
            new.conversation, new.job = stored.id, job and (names.get(job) or job)
            new.origin = cast(Origin, ORIGINS.get(stored.source, "interactive"))
        by_part[stored.id] = new
        yield new


def _job_names(home: Path) -> dict[str, str | None]:
    """By id. A job that is gone, or whose entry cannot be read, goes by its id."""
    try:
        return {str(job.get("id")): given_name(job) for job in stored_jobs(home)}
    except (SkilldError, TypeError, AttributeError):
        return {}


def _mark(spent: Spend) -> str:
    """Differs once the lane has more lines, so that what comes later is another turn."""
    return f"{spent.billed_tokens} {spent.model_calls}"
