"""The line of model calls that wait for room under provider limits.

A waiter stands in the way of later calls only at the limits that it lacks, so a call that waits
for one model does not hold up the account's other models. Room is not given to a waiter, who may
be gone, but kept for it: it is woken, and takes its permit by asking again.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Final

from skilld.kernel.board import Board
from skilld.kernel.events import Charge, Checkpoint, Pool, Woken
from skilld.kernel.providers import Gauge
from skilld.kernel.queue import call_rank
from skilld.kernel.run import Permit, Run

# How long room is kept for a waiter that does not come for it. It keeps its place all the same.
TURN_SECONDS: Final = 5

UNITS: Final[dict[Gauge, str]] = {
    "requests": "requests a minute",
    "tokens": "tokens a minute",
    "in_flight": "calls in flight",
}

# For each limit, the first waiter that has a claim on its room.
Claims = dict[str, Run]


def ask(board: Board, run: Run, event: Checkpoint) -> str | None:
    """Take a permit for the call, or return why it must wait."""
    assert event.reserve is not None
    limits = board.providers.matching(event.provider, event.model)
    asked_ms = run.asking.asked_ms if run.asking else board.now_ms
    tokens = event.reserve.get("billed_tokens", 0)
    run.asking = Permit(event.provider, event.model, limits, tokens, asked_ms) if limits else None
    if run.asking is None:
        return None
    if why := obstacle(board, run):
        if not board.observing:
            board.allowances.is_short |= _is_shared(board, limits)
            return why
        if run.would_wait is None:
            run.would_wait = "provider"
            board.tell(run, f"Would have waited: {why}")
    _grant(board, run, run.asking)
    return None


def obstacle(board: Board, run: Run) -> str | None:
    assert run.asking is not None
    limits, place = run.asking.limits, call_rank(run)
    for name in limits:
        if why := shortage(board, name, run.asking.tokens):
            return why
    claims: Claims = {}
    ahead = takewhile(lambda waiter: call_rank(waiter) < place, board.provider_waiters.firsts())
    for _ in walk(board, ahead, claims):
        for name in filter(claims.__contains__, limits):
            return f"Waiting for the provider limit '{name}', behind {claims[name].title}."
    return None


def shortage(board: Board, name: str, tokens: int) -> str | None:
    for _, why in shortages(board, name, tokens):
        return f"Waiting for the provider limit '{name}': {why}."
    return None


def shortages(board: Board, name: str, tokens: int) -> Iterator[tuple[str, str]]:
    """Each gauge that lacks room for the call, or "pause", with the reason."""
    providers, allowances = board.providers, board.allowances
    paused_ms = providers.traffic[name].paused_until_ms - board.now_ms
    if paused_ms > 0:
        yield "pause", f"the provider asked for {math.ceil(paused_ms / 1000)} s more of quiet"
    elif name in allowances.paused:
        yield "pause", "the provider asked another machine for quiet"
    # Observing, no call waits for an allowance to be drawn, so lacking one means nothing.
    needs_allowance = name in providers.shared and not board.observing
    for gauge, limit, used, need in providers.gauges(name, tokens, board.now_ms):
        if used + need > limit:
            yield gauge, f"{used:,} of {limit:,} {UNITS[gauge]} are in use"
        elif needs_allowance and not allowances.covers_call(Pool(name, gauge), limit, used, need):
            yield gauge, f"the fleet has not granted room yet ({UNITS[gauge]}: {limit:,} in all)"


def walk(board: Board, waiters: Iterable[Run], claims: Claims) -> Iterator[tuple[Run, list[str]]]:
    """Each waiter that makes a new claim, with the limits that it lacks: none if it may go."""
    for waiter in waiters:
        permit = waiter.asking
        assert permit is not None
        if permit.limits and all(map(claims.__contains__, permit.limits)):
            continue
        lacking = [n for n in permit.limits if n in claims or shortage(board, n, permit.tokens)]
        for name in lacking or permit.limits:
            claims.setdefault(name, waiter)
        yield waiter, lacking


def review(board: Board) -> None:
    """Wake the waiters whose turn has come, and look again when time will have made room."""
    board.stale_providers = False
    before, board.provider_turns = board.provider_turns, {}
    for waiter, lacking in walk(board, board.provider_waiters.firsts(), {}):
        times = [board.providers.next_change_ms(name, board.now_ms) for name in lacking]
        if at_ms := min(filter(None, times), default=None):
            board.timers.set(waiter.id, "room", at_ms)
        if not lacking:
            board.provider_turns[waiter] = None
            if waiter not in before:
                board.timers.set(waiter.id, "turn", board.after(TURN_SECONDS))
                board.effects.append(Woken(waiter.id))


def miss_turn(board: Board, run: Run) -> None:
    if run in board.provider_turns and run.asking is not None:
        run.asking.missed_turn = True
        board.touch(run)
        reorder(board, run)


def reorder(board: Board, run: Run) -> None:
    """If the run waits for a provider, its place or its line may have changed."""
    if board.provider_waiters.discard(run):
        board.provider_waiters.add(run)
        board.mark_providers()


def release(board: Board, run: Run) -> None:
    if run.permit is not None:
        board.providers.in_flight.subtract(run.permit.limits)
        board.allowances.has_news |= _is_shared(board, run.permit.limits)
        run.permit = None
        board.touch(run)
        board.mark_providers()


def account(board: Board, permit: Permit | None, was_counted: bool, event: Charge) -> None:
    """Put what a call really used in place of its estimate, and heed its Retry-After."""
    providers, call = board.providers, event.call
    model, tokens = (call.model, call.spend.billed_tokens) if call else (None, 0)
    limits = permit.limits if permit else providers.matching(call.provider if call else None, model)
    for name in limits:
        if event.retry_after_ms:
            providers.pause(name, event.retry_after_ms, board.now_ms)
            board.allowances.has_news |= name in providers.shared
        if call and permit:
            at_ms = permit.granted_ms if tokens < permit.tokens else board.now_ms
            providers.count(name, 0, tokens - permit.tokens, at_ms)
        elif tokens and not was_counted:
            providers.count(name, 1, tokens, board.now_ms)
        board.mark_providers()


def follow_real_time(board: Board, unix_offset_ms: int) -> None:
    """A provider's clock goes on while ours stands still."""
    if skipped_seconds := board.providers.follow(unix_offset_ms):
        for run in board.runs.values():
            if run.permit is not None:
                run.permit.granted_ms -= skipped_seconds * 1000
                board.touch(run)
    board.mark_providers()


def reconsider(board: Board, run: Run) -> None:
    """Put the run's call under the limits now in force, whose counts start from nothing."""
    for permit in filter(None, (run.asking, run.permit)):
        limits = board.providers.matching(permit.provider, permit.model)
        if limits != permit.limits:
            permit.limits = limits
            reorder(board, run)
            board.touch(run)
    if run.permit is not None:
        board.providers.in_flight.update(run.permit.limits)
    board.mark_providers()


def _grant(board: Board, run: Run, permit: Permit) -> None:
    run.asking, run.permit, permit.granted_ms = None, permit, board.now_ms
    board.providers.in_flight.update(permit.limits)
    for name in permit.limits:
        board.providers.count(name, 1, permit.tokens, board.now_ms)
        if name in board.providers.shared:
            for gauge, *_, need in board.providers.gauges(name, permit.tokens, board.now_ms):
                board.allowances.take(Pool(name, gauge), need)
    board.mark_providers()


def _is_shared(board: Board, limits: tuple[str, ...]) -> bool:
    return any(name in limits for name in board.providers.shared)
