"""A kernel with a made-up clock and a journal in memory, audited after every event."""

from collections import Counter

import msgspec

from skilld.kernel import backlog, stored
from skilld.kernel import events as e
from skilld.kernel.core import Kernel
from skilld.model import Answer, TurnAnswer
from tests.simulation.invariants import Audit

_decode = msgspec.json.Decoder(stored.Stored).decode


def calendar(number):
    periods = ("hour", "day", "week", "month")
    return e.Calendar({per: e.Window(f"{per} {number:04}", "midnight") for per in periods})


class Machine:
    def __init__(self, config, slice_size=None):
        self.slice_size = slice_size
        self.kernel = Kernel(config, slice_size=slice_size)
        self.audit = Audit()
        self.now_ms = 0
        self.window = 0
        self.restarts = 0
        self.journal = []
        self.effects = []
        self.earlier_counts = Counter()
        self.send(calendar(0))

    @property
    def board(self):
        return self.kernel.board

    @property
    def counts(self):
        return self.earlier_counts + self.board.counts

    def send(self, event):
        """Returns the answer, if the event has one."""
        effects = self.kernel.handle(event, self.now_ms)
        if changes := stored.take_changes(self.board):
            self.journal.append(msgspec.json.encode(changes))
        self.audit.check(self.board, event, effects)
        self.effects += effects
        return effects[-1] if effects and isinstance(effects[-1], Answer | TurnAnswer) else None

    def advance(self, ms):
        self.now_ms += ms
        self.send(e.Tick())

    def catch_up(self):
        while backlog.is_behind(self.board):
            self.send(e.Tick())

    def turn_calendar(self, windows):
        self.window = max(self.window + windows, 0)
        self.send(calendar(self.window))

    def runs_as_stored(self):
        board, since_ms = self.board, self.now_ms - self.board.closed_turns.keep_ms
        closed = {
            name: turn for name, (at, turn) in board.closed_turns.entries.items() if at >= since_ms
        }
        return msgspec.json.decode(
            msgspec.json.encode(
                [board.runs, board.turns, closed, board.pauses, board.quotas, self.traffic()]
            )
        )

    def keys(self):
        table = self.board.keys
        return {key for key, (at, _) in table.entries.items() if self.now_ms - at < table.keep_ms}

    def traffic(self):
        """Only the seconds that still count, since older ones are forgotten lazily."""
        traffic = self.board.providers.traffic
        first = self.now_ms // 1000 - 60
        return {
            name: [
                {s: n for s, n in seconds.items() if s >= first}
                for seconds in (t.requests, t.tokens)
            ]
            + [t.paused_until_ms]
            for name, t in traffic.items()
        }

    def crash(self):
        """Only the journal survives, and it must bring back every run as it was."""
        before, config = self.runs_as_stored(), self.board.config
        # A new kernel at once does what the old one had left for its next slices.
        was_behind, keys = backlog.is_behind(self.board), self.keys()
        self.earlier_counts = self.counts
        self.restarts += 1
        self.kernel = Kernel(
            config, f"r{self.restarts}", map(_decode, self.journal), self.slice_size
        )
        assert was_behind or self.runs_as_stored() == before, "the journal missed a change"
        assert keys <= self.board.keys.entries.keys(), "the journal missed a change"
        self.now_ms = self.board.now_ms
        self.audit.restarted()
        self.send(calendar(self.window))
