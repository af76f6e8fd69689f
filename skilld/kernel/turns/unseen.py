"""Records a turn, or a part of one, that was worked while the daemon was away.

The work is done, so it must neither wait nor be refused. It is played by the ordinary rules on a
spare board that only observes, and that shares the real one's caps, keys and ids.
"""

from copy import copy

from msgspec import structs

from skilld.kernel import amounts, budgets
from skilld.kernel.board import Board
from skilld.kernel.events import Ended, Spent, Ungoverned
from skilld.kernel.turns import frames, opening, reports
from skilld.kernel.turns.events import EndTurn
from skilld.kernel.turns.state import Turn
from skilld.model import Record, Spend


def record(board: Board, turn: Turn, event: EndTurn) -> Turn:
    """Leaves the turn closed, and knowing what each of its frames has drawn."""
    news = [r for r in event.reports if not board.is_repeat(reports.kind_of(r), turn.id, r.key)]
    if not news:
        board.touch_turn(turn)
        return turn
    spare = _spare_board(board, event)
    started_ms = spare.now_ms
    turn.is_ended, turn.calls = False, []
    if (above := event.turn.parent) is not None and turn.place.conversation is None:
        conversation = above.place.conversation or above.place.lane
        turn.place = structs.replace(turn.place, conversation=conversation)
    opening.admit_root(spare, turn, None, is_subagent=above is not None)
    for report in news:
        spare.now_ms = min(max(spare.now_ms, started_ms + report.after_ms), board.now_ms)
        reports.take(spare, turn, report)
    frames.catch_up(spare, turn)
    spare.now_ms = board.now_ms
    frames.end_runs(spare, turn, event.outcome or "ok")
    board.serial = spare.serial
    board.touch_turn(turn)

    parent = above and board.turns.get(above.id)
    caller = frames.active(board, parent) if parent else board.live(turn.place.caller or "")
    spend = Spend()
    for effect in spare.effects:
        if isinstance(effect, Ended):
            _mark(effect.record, event.t, caller.id if caller else None)
        elif isinstance(effect, Spent):
            spend.add(effect.spend)
    board.effects += [effect for effect in spare.effects if not isinstance(effect, Ungoverned)]
    board.effects.append(Ungoverned(spend, turn.place.job))
    if caller is not None:
        payers = board.payers(caller)
        for payer in payers:
            amounts.draw(payer.drawn, spend, payer.limits)
            board.touch(payer)
        budgets.stop_overdrawn(board, payers)
    return turn


def _spare_board(board: Board, event: EndTurn) -> Board:
    caps = copy(board.caps)
    if event.periods is not None:
        caps.sections = {n: cap for n, cap in caps.sections.items() if cap.per in event.periods}
    spare = Board(
        structs.replace(board.config, mode="observe", slots=None),
        board.id_prefix,
        board.allowances,
        caps,
        now_ms=board.now_ms - event.wall_ms,
        serial=board.serial,
    )
    # Only now, since a new board would have them report their changes to itself.
    spare.keys, spare.contexts = board.keys, board.contexts
    return spare


def _mark(record: Record, t: str, caller: str | None) -> None:
    record.t, record.source, record.parent = t, "spool", record.parent or caller
    record.would_wait = record.would_stop = None
    record.would_save_tokens, record.would_save_usd = 0, 0.0
