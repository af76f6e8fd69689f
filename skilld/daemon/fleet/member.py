"""This machine as one of a fleet: keeps its allowances drawn and its spend reported."""

import contextlib
import logging
import math
from collections.abc import Iterable
from typing import Final

import trio
from msgspec import structs

from skilld.config import FleetSection
from skilld.daemon.driver import Driver
from skilld.daemon.fleet import demands
from skilld.daemon.fleet.agenda import Agenda
from skilld.daemon.fleet.demands import PAUSE, Demand
from skilld.daemon.fleet.messages import Reply, Request, Row
from skilld.daemon.fleet.remote import Remote, UnreachableError
from skilld.daemon.fleet.replica import Replica, expiry_ms, name_of
from skilld.kernel.events import Allot, CutOff, HandBack, Pool
from skilld.kernel.run import Share

# How often Redis is asked while a call waits for another machine.
POLL_SECONDS: Final = 0.05
RETRY_SECONDS: Final = 0.25
# How long an operator's command waits for fresh figures.
REFRESH_SECONDS: Final = 1
# In exchanges: how long every live machine may take to report.
RECOVERY_SYNCS: Final = 3

RULES: Final = {
    "share": "this machine keeps to an equal share of each fleet limit",
    "allow": "this machine acts as if the others were idle",
    "stop": "model calls under a fleet cap stop once the allowance in hand is spent",
}

log = logging.getLogger("skilld")


class Member:
    def __init__(self, section: FleetSection, driver: Driver) -> None:
        self.exchanges = self.failures = 0
        self._section, self._driver, self._board = section, driver, driver.board
        self._allowances = self._board.allowances
        self._remote = Remote(section)
        self._replica = Replica(self._allowances.machine)
        self._recovery_ms = round(RECOVERY_SYNCS * section.sync_seconds * 1000)
        self._lost_ms = round(section.lost_after_seconds * 1000)
        self._serial = self._acknowledged = 0
        # Until a reply has shown what Redis holds, this machine only reads.
        self._is_connected = False
        self._agenda = Agenda()
        self._terms: object = None
        # The next exchange looks at every share, so whatever else is in hand is out of date.
        self._is_thorough = False
        self._cause = ""
        self._failing_since = math.inf
        self._twin_seen = -math.inf
        self._is_polling = False
        self._due = trio.Event()
        self._refreshed = trio.Event()
        driver.on_commit.append(self._committed)

    @property
    def is_up(self) -> bool:
        return self._allowances.outage is None

    @property
    def warnings(self) -> list[str]:
        found = [] if self.is_up else [self._outage_message()]
        if trio.current_time() - self._twin_seen < self._section.lost_after_seconds:
            found.append(
                "Another daemon in the fleet has a copy of this one's state folder, so their "
                "spend is undercounted. Give one of them an empty --state."
            )
        return found

    async def run(self) -> None:
        while True:
            refreshed, self._refreshed, self._due = self._refreshed, trio.Event(), trio.Event()
            try:
                seconds = await self._exchange_or_fail()
            except UnreachableError as error:
                refreshed.set()
                await trio.sleep(self._failed(str(error)))
                continue
            refreshed.set()
            with trio.move_on_after(seconds):
                await self._due.wait()

    async def refresh(self) -> None:
        """Wait for an exchange that begins after now, if Redis is answering."""
        if self._failing_since == math.inf:
            self._due.set()
            with trio.move_on_after(REFRESH_SECONDS):
                await self._refreshed.wait()

    async def leave(self) -> None:
        """Report the last spend, and give back what is in hand. `run` must have ended."""
        with contextlib.suppress(UnreachableError):
            if self._is_connected:
                self._look_at_all()
                wanted = [
                    demand._replace(need=0, spare=0) for demand in self._demands(self._due_shares())
                ]
                await self._remote.exchange(self._request(self._hand_back(wanted)))

    def _committed(self, _wrote: bool) -> None:
        allowances = self._allowances
        if allowances.has_news or (allowances.is_short and not self._is_polling):
            self._due.set()
        allowances.has_news = allowances.is_short = False

    async def _exchange_or_fail(self) -> float:
        """A fault on this side is an outage too, so that no call waits for ever."""
        began = trio.current_time()
        try:
            return await self._exchange()
        except Exception as error:
            self._failing_since = min(self._failing_since, began)
            if isinstance(error, UnreachableError):
                raise
            self._driver.survive("exchange figures with the fleet", error)
            raise UnreachableError("its figures could not be used") from None

    async def _exchange(self) -> float:
        """Returns the seconds until the next one."""
        self._driver.catch_up()
        rows = self._hand_back(self._demands(self._due_shares())) if self._is_connected else {}
        # What is reported must be in the journal first, or a crash would take it back.
        self._driver.commit()
        request = self._request(rows)
        reply = await self._remote.exchange(request)
        has_more_to_say = not self._is_connected or reply.epoch != request.epoch
        drawn = self._receive(request, reply, rows)
        self._is_polling = self._is_waiting()
        if has_more_to_say or (self._is_polling and any(drawn.values())):
            return 0
        return min(POLL_SECONDS if self._is_polling else math.inf, self._section.sync_seconds)

    def _due_shares(self) -> dict[Share, bool]:
        caps, now = self._board.caps, trio.current_time()
        used = [*self._allowances.touched, *((n, "") for n, c in caps.shared.items() if not c.each)]
        self._agenda.note_use(used, now)
        self._allowances.touched.clear()
        return self._agenda.take(now)

    def _look_at_all(self) -> None:
        caps, pools = self._board.caps, self._replica.pools
        self._agenda.add_busy()
        self._agenda.add((account.cap, account.each) for account in caps.accounts.values())
        self._agenda.add((*caps.reserved, *_shares_of(pools)))
        self._is_thorough = True

    def _demands(self, due: dict[Share, bool]) -> list[Demand]:
        percent = self._section.allowance_percent
        return [
            *demands.of_caps(self._board, due, percent),
            *demands.of_providers(self._board, percent),
        ]

    def _hand_back(self, wanted: list[Demand]) -> dict[Pool, Row]:
        """Stop using what is no longer worth holding. Returns what Redis has yet to be told."""
        kept, rows = dict.fromkeys(self._allowances.in_hand if self._is_thorough else (), 0), {}
        self._is_thorough = False
        for demand in wanted:
            pool = demand.pool
            kept[pool], row = self._plan(demand, max(self._allowances.in_hand.get(pool, 0), 0))
            if row.want > row.part.claim or row.part != self._replica.own(pool):
                rows[pool] = row
        self._driver.tell(HandBack(kept))
        return rows

    def _plan(self, demand: Demand, in_hand: int) -> tuple[int, Row]:
        """What to keep in hand, and what to ask for. A machine that is short elsewhere gets the
        spare allowance, and if its call comes first, also what a call here was to have."""
        need, used = demand.need, demand.used.claim
        # Places in line are compared between machines, so they are sent as Unix times.
        rank = demand.place_ms + self._driver.unix_offset_ms if need else 0
        rivals = [p.rank for p in self._replica.heard(demand.pool, self._recovery_ms) if p.rank]
        spare = 0 if rivals else demand.spare
        keep = min(in_hand, 0 if rivals and min(rivals) < rank else need + spare)
        want = need + spare if keep <= need + spare // 2 else keep
        part = structs.replace(demand.used, claim=used + keep, rank=rank if keep < need else 0)
        lapse_ms = 0 if demand.lasts_ms is None else self._lost_ms + demand.lasts_ms
        name, expiry = name_of(demand.pool), expiry_ms(demand.pool)
        return keep, Row(name, part, demand.limit, used + need, used + want, expiry, lapse_ms)

    def _request(self, rows: dict[Pool, Row]) -> Request:
        self._serial += 1
        return Request(
            self._allowances.machine,
            self._board.id_prefix,
            self._serial,
            self._acknowledged,
            self._replica.epoch,
            self._replica.version,
            self._recovery_ms,
            list(rows.values()),
            self._replica.copies(),
        )

    def _receive(self, request: Request, reply: Reply, rows: dict[Pool, Row]) -> dict[Pool, int]:
        """Tell the kernel how the fleet stands. Returns what was drawn."""
        self._note_health(request, reply)
        self._driver.catch_up()
        replica, board = self._replica, self._board
        changed = self._pools_to_apply(reply)
        drawn = {pool: replica.own(pool).claim - row.part.claim for pool, row in rows.items()}
        paused = [
            name
            for name in board.providers.shared
            if any(part.claim for part in replica.heard(Pool(name, PAUSE), self._lost_ms))
        ]
        # Machines that have yet to find Redis again are still part of the fleet.
        known = self._allowances.machines if reply.is_recovering else 1
        machines = max(replica.machines(self._lost_ms), known)
        standings = tuple(replica.standings(changed, board.caps))
        stranded = replica.stranded(self._lost_ms)
        self._driver.tell(Allot(drawn, standings, stranded, frozenset(paused), machines))
        self._driver.commit()
        return drawn

    def _pools_to_apply(self, reply: Reply) -> list[Pool]:
        """Those that changed, or all of them under a new epoch, configuration or window."""
        replica, caps = self._replica, self._board.caps
        changed = replica.update(reply)
        terms = (reply.epoch, caps.shared, caps.windows, self._board.providers.shared)
        if terms == self._terms:
            self._agenda.add(_shares_of(changed))
            return changed
        self._terms = terms
        replica.forget_past(caps)
        self._look_at_all()
        return list(replica.pools)

    def _is_waiting(self) -> bool:
        allowances, board = self._allowances, self._board
        if not (board.room_waiters or board.provider_waiters):
            return False
        is_paused = bool(allowances.paused and board.provider_waiters)
        return is_paused or any(
            d.need and not allowances.covers(d.pool, d.need) for d in self._demands({})
        )

    def _note_health(self, request: Request, reply: Reply) -> None:
        if not self.is_up:
            log.warning("The fleet's Redis answers again. Settling up.")
        if request.epoch and reply.epoch != request.epoch:
            log.warning("The fleet's Redis has lost data. Reporting all totals again.")
        elif request.acknowledged and reply.last_boot != request.boot:
            self._twin_seen = trio.current_time()
        # A Redis that can be read but never drawn from must not keep calls waiting for ever.
        if self._is_connected:
            self._failing_since = math.inf
        self.exchanges += 1
        self._acknowledged, self._is_connected = request.serial, True

    def _failed(self, cause: str) -> float:
        """Calls wait out a short failure, such as a restart. Returns the seconds until a retry."""
        self.failures += 1
        # Nobody knows what Redis heard, so the next reply is read as if the terms were new.
        self._cause, self._is_connected, self._terms = cause, False, None
        if (
            self.is_up
            and trio.current_time() - self._failing_since >= self._section.timeout_seconds
        ):
            self._driver.tell(CutOff(self._section.when_unreachable))
            self._driver.commit()
            log.error("%s", self._outage_message())
        return min(RETRY_SECONDS if self.is_up else math.inf, self._section.sync_seconds)

    def _outage_message(self) -> str:
        rule = self._section.when_unreachable
        return (
            f"The fleet's Redis cannot be reached: {self._cause}. Until it can, {RULES[rule]} "
            f'(when_unreachable = "{rule}"). Spend is settled afterwards.'
        )


def _shares_of(pools: Iterable[Pool]) -> list[Share]:
    """A cap without `each` is looked at in every exchange."""
    return [(pool.name, pool.each) for pool in pools if pool.each]
