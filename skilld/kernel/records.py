"""A run's ledger line."""

from skilld.kernel import wall
from skilld.kernel.board import Board
from skilld.kernel.run import Run
from skilld.model import LEDGER_VERSION, NANO_PER_USD, Outcome, Record


def record_of(board: Board, run: Run, outcome: Outcome) -> Record:
    spend = run.spend
    record = Record(
        t="",
        skill=run.skill,
        priority=run.priority,
        tier=run.tier,
        tokens=spend.tokens,
        tool_calls=spend.tool_calls,
        wall_ms=wall.used_ms(board, run),
        outcome=outcome,
        budget_field=None,
        run=run.id,
        parent=run.parent,
        profile=run.profile,
        v=LEDGER_VERSION,
        origin=run.origin,
        wait_ms=run.wait_ms,
        cost_usd=spend.cost_usd,
        estimated=run.estimated,
        lock_wait_ms=run.lock_wait_ms,
        approval_ms=run.approval_ms,
        preemptions=run.preemptions,
        lane=None if run.lane == run.id else run.lane,
        host=run.host,
        job=run.job,
        conversation=run.conversation,
        project=run.project,
        provider=run.provider,
        follows=run.follows,
        detached=run.detached,
        carried_skill=run.carried_skill,
        would_wait=run.would_wait,
        would_stop=run.would_stop,
        would_save_tokens=run.would_save_tokens,
    )
    record.set_spend(spend)
    if run.would_save_nano_usd:
        record.would_save_usd = run.would_save_nano_usd / NANO_PER_USD
    if run.models:
        record.model = max(run.models, key=lambda model: run.models[model].billed_tokens)
        record.models = run.models if len(run.models) > 1 else None
    if run.parent is not None and run.sponsors[:1] != (run.parent,):
        record.sponsor = run.sponsors[0] if run.sponsors else ""
    if stop := run.stop:
        record.reason, record.message = stop.reason, stop.message
        record.budget_field, record.cycle = stop.budget_field, stop.cycle
    return record
