"""What must hold of turns after every step."""

from itertools import pairwise

from skilld.kernel import events as e
from skilld.kernel.turns import events as t
from skilld.model import TurnAnswer


class TurnAudit:
    def __init__(self):
        self.known = set()
        self.heard = {}
        self.charged = 0
        self.stopped = set()
        self.wrap_ups = {}
        self.ended_rounds = {}

    def check(self, board, oracle, event, effects):
        check_frames(board, oracle)
        self.charged += sum(f.spend.cache_read_tokens for f in effects if isinstance(f, e.Spent))
        self.forget(board)
        if isinstance(event, t.TurnEvent):
            self.check_answer(board, event, effects[-1])
            assert self.charged == sum(self.heard.values()), "a report was lost or counted twice"
        for name, last_round in self.ended_rounds.items():
            turn = board.turns.get(name)
            assert turn is None or turn.round > last_round, "a stale request revived a turn"

    def forget(self, board):
        """After ten minutes the kernel has, and so a turn of that name is a new one."""
        for name in {*self.stopped, *self.wrap_ups, *self.ended_rounds}:
            if name not in self.known or board.find_turn(name) is None:
                self.stopped.discard(name)
                self.wrap_ups.pop(name, None)
                self.ended_rounds.pop(name, None)
        self.known = {*board.turns, *board.closed_turns.entries}

    def check_answer(self, board, event, answer):
        assert isinstance(answer, TurnAnswer)
        name = event.turn.id
        for report in () if answer.unheard else event.reports:
            if isinstance(report, t.Used):
                self.heard[name, report.key] = report.call.spend.cache_read_tokens
        if isinstance(event, t.EndTurn):
            if event.outcome and name not in board.turns:
                self.ended_rounds[name] = max(event.turn.round, self.ended_rounds.get(name, 0))
            return
        assert answer.verdict == "go" or answer.message, "a refusal gives no reason"
        assert answer.verdict in ("stop", "wrap_up") or name not in self.stopped, (
            "a stop was lifted"
        )
        if answer.verdict in ("stop", "wrap_up"):
            self.stopped.add(name)
        if answer.verdict == "wrap_up":
            assert self.wrap_ups.setdefault(name, event.key) == event.key, "a second wrap-up"
        if answer.verdict == "wait":
            run = board.live(answer.run)
            assert run.state != "running" or run.pause, "a turn waits for nothing"


def check_frames(board, oracle):
    for turn in board.turns.values():
        runs = [run for frame in turn.frames if (run := board.live(frame.run or ""))]
        assert runs, "an open turn has no run"
        assert runs[0].skill is None
        assert all(run.state != "queued" for run in runs[:-1])
        assert all(above.parent == below.id for below, above in pairwise(runs)), "frames are apart"
        assert {run for run in oracle.live if run.turn == turn.id} == set(runs), "a run is astray"
        assert len({frame.name for frame in turn.frames}) == len(turn.frames)
        assert turn.id not in board.closed_turns.entries
    assert all(run.turn in board.turns for run in oracle.live if run.turn), (
        "a run outlived its turn"
    )
    assert all(board.turns.get(turn.id) is turn for turn in board.lane_turns.values())
