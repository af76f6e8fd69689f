"""`charge`: what a call used, reported afterwards."""

from typing import Final

from msgspec import structs

from skilld.kernel import (
    amounts,
    budgets,
    dollars,
    endings,
    progress,
    reservations,
    throttle,
    unusual,
)
from skilld.kernel.admission import new_run
from skilld.kernel.board import Board
from skilld.kernel.caps import Target
from skilld.kernel.events import Admit, Backfill, Call, Charge, Ended, Result, Ungoverned
from skilld.kernel.records import record_of
from skilld.kernel.run import Ending, Run, Stop
from skilld.kernel.turns.state import Place, admit_event
from skilld.model import Manifest, Spend

MAX_FINGERPRINTS: Final = 16
DEFAULT_MAX_REPEATS: Final = 20
_ADVICE: Final = "An operator can raise max_repeats in skilld.toml."


def charge(board: Board, run: Run | Ending, event: Charge) -> None:
    if board.is_repeat("charge", event.run, event.key):
        return
    board.remember("charge", event.run, event.key)
    if board.providers.sections:
        permit = run.permit if isinstance(run, Run) and not event.is_overtaken else None
        throttle.account(board, permit, run.permitted or event.is_overtaken, event)
    if not isinstance(run, Run):
        if event.call is not None:
            _charge_late(board, run, event.call, event.is_overtaken)
        return
    if event.call is not None:
        _charge_live(board, run, event.call, event.is_overtaken)
    if event.result is not None and run.state != "done":
        watch_for_loop(board, run, event.result)


def charge_unowned(board: Board, place: Place, call: Call) -> None:
    """Usage of a turn whose runs are all forgotten gets a line of its own."""
    backfill(board, Backfill(None, admit_event(place), (Charge("", call),)))


def backfill(board: Board, event: Backfill) -> None:
    """Give spooled work its own line. Calls whose `charge` did arrive are left out."""
    if (owner := board.live(event.run or "")) and not board.is_repeat("draw", owner.id, event.key):
        board.remember("draw", owner.id, event.key)
        _draw_on(board, owner, event)
    if board.is_repeat("record", "", event.key):
        return
    board.remember("record", "", event.key)
    run = new_run(board, event.who, None)
    run.wall_ms = event.wall_ms
    if (periods := event.periods) is not None:
        sections = board.caps.sections
        run.shares = tuple(share for share in run.shares if sections[share[0]].per in periods)
    budgets.book(board, run, Spend(tool_calls=event.tool_calls))
    for spooled in event.charges:
        key = spooled.key if spooled.run else None
        if spooled.call is not None and not board.is_repeat("charge", spooled.run, key):
            board.remember("charge", spooled.run, key)
            board.remember("spooled", spooled.run, key)
            _pay_all(board, run, _measure(board, run, spooled.call), spooled.call)
    if run.spend == Spend() and not run.wall_ms:
        return
    record = record_of(board, run, "ok")
    record.t, record.source = event.t, "spool"
    board.effects.append(Ended(record))
    if event.is_ungoverned:
        board.effects.append(Ungoverned(run.spend, run.job))


def _draw_on(board: Board, owner: Run, event: Backfill) -> None:
    """Budgets pay apart from the line and the caps, which the spool may have seen to already."""
    spend, meter = Spend(tool_calls=event.tool_calls), new_run(board, event.who, None)
    for spooled in event.charges:
        has_arrived = board.is_repeat("charge", owner.id, spooled.key)
        is_paid = has_arrived and not board.is_repeat("spooled", owner.id, spooled.key)
        if (call := spooled.call) is None or is_paid:
            continue
        sides = ((side.provider, side.spend) for side in call.side_calls)
        for provider, used in ((call.provider, _measure(board, meter, call)), *sides):
            is_covered = board.config.subscriptions.covers(provider, owner.host, owner.profile)
            spend.add(used.covered() if is_covered else used)
    payers = board.payers(owner)
    for payer in payers:
        amounts.draw(payer.drawn, spend, payer.limits)
        board.touch(payer)
    budgets.stop_overdrawn(board, payers)


def _charge_live(board: Board, run: Run, call: Call, is_overtaken: bool) -> None:
    if not is_overtaken:
        reservations.release(board, run)
        if run.permitted and not (call.has_usage or call.spend.tokens):
            progress.forget_call(board, run)
    spend = _measure(board, run, call, is_overtaken)
    _pay_all(board, run, spend, call)
    board.touch(run)
    if run.turn is not None and (spend.cost_nano_usd or spend.unpriced_calls):
        dollars.note_price(board, run.turn, is_free=False)
    for each in (call, *call.side_calls):
        if each.spend.unpriced_calls:
            dollars.refuse_unpriced(board, run, each.model)
    budgets.stop_overdrawn(board, board.payers(run))
    if board.caps.sections and run.stop is None:
        budgets.stop_if_capped(board, run, target=_target(run, call))
    if spend.model_calls and not call.is_side and run.stop is None and run.state != "queued":
        progress.judge(board, run)
        progress.count_call(board, run)
    if run.stop is None and not board.observing:
        budgets.warn_if_low(board, run)
    if call.has_usage and not call.is_side and run.state != "done":
        unusual.note_prompt(board, run, spend)


def _charge_late(board: Board, ending: Ending, call: Call, is_overtaken: bool) -> None:
    """The run's line is written and never changes, so this spend gets one of its own."""
    ended = ending.record
    manifest = Manifest(ended.priority, ended.tier)
    who = Admit(ended.skill, manifest, ended.profile, ended.origin, ended.lane or ended.run)
    who.host, who.job, who.project = ended.host, ended.job, ended.project
    run = new_run(board, who, None)
    run.conversation = ended.conversation
    run.shares, run.sponsors = ending.shares, (ended.run, *ending.sponsors)
    run.parent, run.permitted = ended.run, ending.permitted
    if ending.permitted and not is_overtaken:
        board.endings.put(ended.run, structs.replace(ending, permitted=False), board.now_ms)
    spend = _measure(board, run, call, is_overtaken)
    if spend == Spend():
        return
    _pay_all(board, run, spend, call)
    record = record_of(board, run, ended.outcome)
    record.source, record.lane, record.carried_skill = "late", ended.lane, ended.carried_skill
    board.effects.append(Ended(record))
    budgets.stop_overdrawn(board, [board.runs[s] for s in run.sponsors if s in board.runs])


def _measure(board: Board, run: Run, call: Call, is_overtaken: bool = False) -> Spend:
    """`tokens` is the output, and the growth of the prompt that is not earlier output.

    The whole prompt is sent again on every call, so counting it would spend any budget at once.
    """
    spend = call.spend
    if call.is_side:
        spend = structs.replace(spend, model_calls=1, tokens=spend.tokens or spend.output_tokens)
    elif call.has_usage:
        spend = structs.replace(spend, model_calls=int(not (run.permitted or is_overtaken)))
        before = board.contexts.get(run.lane)
        if spend.prompt_tokens:
            board.contexts.put(run.lane, spend.prompt_tokens + spend.output_tokens, board.now_ms)
        if not call.counted:
            growth = 0 if before is None else max(spend.prompt_tokens - before, 0)
            spend.tokens = spend.output_tokens + growth
    run.permitted = run.permitted and is_overtaken
    return spend


def _pay_all(board: Board, run: Run, spend: Spend, call: Call) -> None:
    pay = _pay_together if run.pasted else _pay
    is_covered = board.config.subscriptions.covers(call.provider, run.host, run.profile)
    pay(board, run, spend.covered() if is_covered else spend, call)
    for side in call.side_calls:
        pay(board, run, side.spend.covered() if is_covered else side.spend, side)


def _pay(board: Board, run: Run, spend: Spend, call: Call) -> None:
    run.estimated = run.estimated or call.estimated
    if call.provider and spend.billed_tokens:
        run.provider = call.provider
    budgets.book(board, run, spend, call.model)
    if run.shares:
        shares = board.caps.of_call(run.shares, _target(run, call))
        board.effects += board.caps.charge(shares, spend, call.estimated)


def _target(run: Run, call: Call) -> Target:
    """What a charge does not name is taken to be what was asked for."""
    provider, model = run.target or (None, None)
    return call.provider or provider, call.model or model


def _pay_together(board: Board, run: Run, spend: Spend, call: Call) -> None:
    """Each pasted skill pays for its own body, once, and for an equal part of the rest."""
    peers = [*map(board.runs.__getitem__, run.pasted_with), run]
    bodies = [peer.pasted_tokens if spend.billed_tokens else 0 for peer in peers]
    if not call.counted:
        # In a lane with earlier calls, the bodies are part of the growth.
        growth = spend.tokens - spend.output_tokens
        spend = structs.replace(spend, tokens=spend.tokens - min(growth, sum(bodies)))
    for index, (peer, body) in enumerate(zip(peers, bodies, strict=True)):
        part = Spend(*((n + index) // len(peers) for n in structs.astuple(spend)))
        part.tokens += body
        peer.pasted_tokens -= body
        _pay(board, peer, part, call)
        peer.estimated = peer.estimated or len(peers) > 1
        board.touch(peer)


def watch_for_loop(board: Board, run: Run, result: Result) -> None:
    is_judged = result.shape is not None and progress.note_result(board, run, result)
    limit = board.config.max_repeats
    if limit is not None or not is_judged:
        _count_repeat(board, run, result.fingerprint, limit or DEFAULT_MAX_REPEATS)


def _count_repeat(board: Board, run: Run, fingerprint: str, limit: int) -> None:
    """Count each call since the last new one, so that polling whose output advances is let be."""
    seen = board.fingerprints.get(run.id, {})
    if fingerprint not in seen:
        seen = board.fingerprints[run.id] = dict.fromkeys(list(seen)[1 - MAX_FINGERPRINTS :], 0)
    seen[fingerprint] = count = seen.get(fingerprint, 0) + 1
    repeated = f"The same call has given the same result {count} times."
    if count >= limit:
        why = Stop("loop", "cycle", f"{repeated} Stop and hand in what you have. {_ADVICE}")
        endings.stop_with_dependents(board, run, why)
    elif count == limit // 2 and not board.observing:
        board.warn(run, f"{repeated} Try something else: at {limit} this run is stopped.")
