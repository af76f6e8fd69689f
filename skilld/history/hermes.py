"""Imports Hermes' history, which has exact totals for each session and none for a call.

What the ledger lacks of a conversation's totals is shared among the turns that it lacks, in
proportion to their text. So the totals are exact after any number of imports, and the shares are
estimates.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Final, cast

from msgspec import structs

from skilld.errors import SkilldError
from skilld.history.books import Books
from skilld.history.hermes_db import Bill, Database, Session
from skilld.history.hermes_turns import HOST, lane_of, read_turns
from skilld.history.spends import apportion, beyond, total_of
from skilld.history.turns import Call, Passed, Subagent, Turn, turn_key
from skilld.hosts.hermes.adapter.places import ORIGINS, SIDE_MARK
from skilld.hosts.hermes.profiles import profile_homes
from skilld.model import DEFAULT_PROFILE, Origin, Spend

DATABASE_NAME: Final = "state.db"
MAX_UNLISTED_CALLS: Final = 10_000
MAX_DEPTH: Final = 32


class HermesHistory:
    host = HOST

    def __init__(self, path: Path | None, passed: Passed) -> None:
        self._passed = passed
        self._files = _find(path)
        if not self._files:
            raise SkilldError(
                f"{path or 'the Hermes home'} holds no {DATABASE_NAME}; "
                "if it is elsewhere, run `skilld import hermes FILE_OR_FOLDER`"
            )
        self.place = path or self._files[0].parent
        self.size = sum(file.stat().st_size for file in self._files)

    def turns(self, books: Books, advance: Callable[[int], object]) -> Iterator[Turn]:
        for file in self._files:
            try:
                with closing(Database(file, self._passed)) as database:
                    profile = _Profile(_profile_name(file), database, books, self._passed)
                    size, count = file.stat().st_size, len(profile.roots)
                    for session in profile.roots:
                        yield from profile.conversation(session, _origin(session))
                        advance(size // count)
            except sqlite3.Error as error:
                self._passed.failures.append(f"cannot read {file} as Hermes' history: {error}")


class _Profile:
    def __init__(self, name: str, database: Database, books: Books, passed: Passed) -> None:
        self._name, self._database, self._books, self._passed = name, database, books, passed
        self.roots: list[Session] = []
        self._sequels: dict[str, Session] = {}
        self._subagents: defaultdict[str, list[Session]] = defaultdict(list)
        depths: dict[str, int] = {}
        compressed: set[str] = set()
        for session in database.sessions():
            parent, depth = session.parent or "", 0
            if parent in compressed and (depths[parent] or not session.is_subagent):
                self._sequels[parent], depth = session, depths[parent]
                compressed.remove(parent)
            elif session.is_subagent and depths.get(parent, MAX_DEPTH) < MAX_DEPTH:
                self._subagents[parent].append(session)
                depth = depths[parent] + 1
            else:
                self.roots.append(session)
            depths[session.id] = depth
            if session.was_compressed:
                compressed.add(session.id)

    def conversation(self, first: Session, origin: Origin) -> list[Turn]:
        """The turns of a session and of those that continue it, with their subagents."""
        sessions = [first]
        while sequel := self._sequels.get(sessions[-1].id):
            sessions.append(sequel)
        turns = [turn for session in sessions for turn in self._turns(session, origin)]
        turns = turns or [self._bare_turn(first, origin, lane_of(first), "")]
        for session in sessions:
            for child in self._subagents[session.id]:
                begun = [turn for turn in turns if turn.start_ms <= child.start_ms] or turns[:1]
                delegated = self.conversation(child, origin)
                begun[-1].subagents.append(Subagent(child.start_ms, delegated))
        side_jobs = list(self._side_jobs(sessions, origin))
        return [*turns, *self._settle(sessions, turns, origin), *side_jobs]

    def _turns(self, session: Session, origin: Origin) -> list[Turn]:
        turns = read_turns(session, self._database.messages(session.id), self._name, origin)
        made = sum(bill.spend.model_calls for bill in session.bills if not bill.task)
        if session.parent and not session.is_subagent:
            # A branch or a sequel opens with copies of its parent's messages.
            copies = sum(len(turn.calls) for turn in turns) - made
            for turn in turns:
                copies -= turn.drop_calls(copies)
        return turns

    def _settle(self, sessions: list[Session], turns: list[Turn], origin: Origin) -> list[Turn]:
        """Give each new call its share. Returns a turn for spend that no message explains."""
        lanes = [lane_of(session) for session in sessions]
        if any(self._books.is_busy(lane, turns[-1].end_ms) for lane in lanes):
            self._passed.busy_lanes.add(lanes[0])
            for turn in turns:
                turn.drop_calls()
            return []
        counted = self._books.spent_in(lanes)
        bills = [bill for session in sessions for bill in session.bills if not bill.task]
        unpaid = _unpaid(bills, counted)
        for turn in turns:
            self._drop_if_counted(turn, lanes, all_counted=counted != Spend() and not unpaid)
        calls = [call for turn in turns for call in turn.calls]
        rest = self._bare_turn(sessions[-1], origin, lanes[-1], counted, turns[-1].end_ms)
        for call in _share(unpaid or bills[:1] * bool(calls), calls, rest.start_ms):
            rest.add(call)
        return [rest]

    def _drop_if_counted(self, turn: Turn, lanes: list[str], all_counted: bool) -> None:
        if any(self._books.was_governed(turn, lane) for lane in lanes):
            self._passed.governed_calls += turn.drop_calls()
        elif all_counted or self._books.has_turn(turn.key):
            self._passed.known_calls += turn.drop_calls()

    def _side_jobs(self, sessions: list[Session], origin: Origin) -> Iterator[Turn]:
        """Hermes' own calls get lanes of their own, less what an adapter has counted of them.

        That is whatever the conversation's lanes hold beyond the bills of its turns.
        """
        lanes = [lane_of(session) + mark for session in sessions for mark in ("", SIDE_MARK)]
        turns_bills = (bill.spend for each in sessions for bill in each.bills if not bill.task)
        surplus = beyond(self._books.spent_in(lanes), total_of(turns_bills))
        for session in sessions:
            for task in dict.fromkeys(bill.task for bill in session.bills if bill.task):
                lane = f"{lane_of(session)}/{task}"
                counted = self._books.spent_in([lane])
                turn = self._bare_turn(session, origin, lane, counted)
                bills = _unpaid([bill for bill in session.bills if bill.task == task], counted)
                for call in _share(_unpaid(bills, surplus), [], turn.start_ms):
                    turn.add(call)
                surplus = beyond(surplus, total_of(bill.spend for bill in bills))
                yield turn

    def _bare_turn(
        self, session: Session, origin: Origin, lane: str, mark: object, at_ms: int | None = None
    ) -> Turn:
        at_ms = at_ms or session.start_ms
        key = turn_key(HOST, lane, mark)
        return Turn(lane, self._name, origin, at_ms, at_ms, key, estimated=True)


def _unpaid(bills: list[Bill], counted: Spend) -> list[Bill]:
    """What the ledger has counted is taken off the earliest models first."""
    unpaid = []
    for bill in bills:
        rest, counted = beyond(bill.spend, counted), beyond(counted, bill.spend)
        if rest.billed_tokens:
            unpaid.append(replace(bill, spend=rest))
    return unpaid


def _share(bills: list[Bill], calls: list[Call], at_ms: int) -> list[Call]:
    """Replace the calls' guesses by shares of the bills. Returns the calls that had to be added."""
    counts = [max(1, bill.spend.model_calls) for bill in bills]
    missing = max(min(sum(counts) - len(calls), MAX_UNLISTED_CALLS), len(bills) - len(calls))
    usual = _usual(calls)
    unlisted = [Call(None, at_ms, structs.replace(usual)) for _ in range(missing)]
    queue = [*calls, *unlisted]
    spare = apportion(len(queue) - len(bills), [count - 1 for count in counts])
    for bill, more in zip(bills, spare, strict=True):
        _pay(bill, queue[: more + 1])
        del queue[: more + 1]
    return unlisted


def _usual(calls: list[Call]) -> Spend:
    total, count = total_of(call.spend for call in calls), len(calls) or 1
    return Spend(
        input_tokens=total.input_tokens // count,
        cache_read_tokens=total.cache_read_tokens // count,
        output_tokens=total.output_tokens // count,
    )


def _pay(bill: Bill, calls: list[Call]) -> None:
    guesses, total = [call.spend for call in calls], bill.spend
    # A provider that caches most of the prompt bills only its new part as fresh input.
    is_cached = total.cache_read_tokens * 2 > total.prompt_tokens
    fresh = [guess.input_tokens if is_cached else guess.prompt_tokens for guess in guesses]
    shares = zip(
        apportion(total.input_tokens, fresh),
        apportion(total.cache_read_tokens, [guess.cache_read_tokens for guess in guesses]),
        apportion(total.cache_write_tokens, fresh),
        apportion(total.output_tokens, [guess.output_tokens for guess in guesses]),
        strict=True,
    )
    for call, (fresh_input, read, written, output) in zip(calls, shares, strict=True):
        growth = min(call.spend.tokens, fresh_input + read + written)
        call.spend = Spend(
            tokens=growth + output,
            tool_calls=call.spend.tool_calls,
            model_calls=1,
            input_tokens=fresh_input,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=output,
        )
        call.model, call.provider, call.host_rate = bill.model, bill.provider, bill.host_rate


def _origin(session: Session) -> Origin:
    return cast(Origin, ORIGINS.get(session.source, "interactive"))


def _find(path: Path | None) -> list[Path]:
    if path is None:
        homes = [
            Path(home)
            for home in {name: str(home) for name, home in profile_homes().items()}.values()
        ]
    elif path.is_dir():
        homes = [path, *sorted(path.glob("profiles/*"))]
    else:
        return [path]
    return [home / DATABASE_NAME for home in homes if (home / DATABASE_NAME).is_file()]


def _profile_name(file: Path) -> str:
    home = file.absolute().parent
    return home.name if home.parent.name == "profiles" else DEFAULT_PROFILE
