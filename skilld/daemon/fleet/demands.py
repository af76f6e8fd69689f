"""What this machine has used of each pool and what its waiting calls need, read off the board."""

from collections.abc import Iterator
from typing import NamedTuple

from skilld.daemon.fleet.messages import Part
from skilld.kernel import reservations, throttle
from skilld.kernel.amounts import Amounts
from skilld.kernel.board import Board
from skilld.kernel.events import Pool
from skilld.kernel.providers import COUNTED_SECONDS
from skilld.kernel.queue import call_rank, rank
from skilld.kernel.run import Run, Share

PAUSE = "pause"


class Demand(NamedTuple):
    pool: Pool
    limit: int
    # Its claim is what is spent, reserved or in flight, without what is in hand.
    used: Part
    # What one waiting call needs in hand, and its place on the kernel's clock.
    need: int = 0
    place_ms: int = 0
    # What is worth having in hand besides.
    spare: int = 0
    # How long the claim matters after the machine last used it. None is all the window.
    lasts_ms: int | None = None


def of_caps(board: Board, due: dict[Share, bool], percent: float) -> Iterator[Demand]:
    """Of the shares that are due or waited for. Only a busy one is worth a spare allowance."""
    caps, waiting = board.caps, _waiting_by_share(board)
    for share, is_busy in (due | dict.fromkeys(waiting, True)).items():
        if share[0] not in caps.shared:
            continue
        account, calls = caps.account(share), waiting.get(share, {})
        limits, reserved = caps.limits(account), caps.reserved.get(share, {})
        room = {meter: unspent for _, meter, unspent in caps.unspent((share,))}
        for meter in limits:
            spent, forgiven = account.spent.get(meter, 0), account.forgiven.get(meter, 0)
            # A call that can never fit is stopped when it asks again, and must hold nobody up.
            needs = [
                n
                for call in calls.values()
                if (n := max(call.get(meter, 0), 1)) <= room.get(meter, 0)
            ]
            need = max(needs, default=0)
            yield Demand(
                account.pool(meter),
                limits[meter] + forgiven,
                Part(spent + reserved.get(meter, 0), spent, account.extra.get(meter, 0), forgiven),
                need,
                min((rank(run)[0] for run in calls), default=0),
                sum(needs) - need + (int(limits[meter] * percent / 100) if is_busy else 0),
            )


def of_providers(board: Board, percent: float) -> Iterator[Demand]:
    providers, claims = board.providers, throttle.Claims()
    for _ in throttle.walk(board, board.provider_waiters.firsts(), claims):
        pass
    for name in providers.shared:
        is_paused = providers.traffic[name].paused_until_ms > board.now_ms
        yield Demand(Pool(name, PAUSE), 1, Part(int(is_paused)), lasts_ms=0)
        first = claims.get(name)
        tokens = first.asking.tokens if first and first.asking else 0
        lacking = _lacking(board, first) if first else {PAUSE}
        for gauge, limit, used, need in providers.gauges(name, tokens, board.now_ms):
            # A place in flight is asked for last, so that it is not held while a minute passes.
            is_early = PAUSE in lacking or (gauge == "in_flight" and lacking - {gauge})
            yield Demand(
                Pool(name, gauge),
                limit,
                Part(used),
                0 if is_early else need,
                call_rank(first)[0] if first else 0,
                int(limit * percent / 100),
                0 if gauge == "in_flight" else COUNTED_SECONDS * 1000,
            )


def _waiting_by_share(board: Board) -> dict[Share, dict[Run, Amounts]]:
    waiting: dict[Share, dict[Run, Amounts]] = {}
    for run, reservation in board.allowances.asking.items():
        if run.pause in ("allowance", "provider") and run.stop is None:
            for share in reservations.shares_paying(board, run):
                waiting.setdefault(share, {})[run] = reservation
    return waiting


def _lacking(board: Board, run: Run) -> set[str]:
    assert run.asking is not None
    limits, tokens = run.asking.limits, run.asking.tokens
    return {what for name in limits for what, _ in throttle.shortages(board, name, tokens)}
