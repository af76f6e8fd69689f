"""What must hold of provider limits, checked against a log of calls that the audit keeps itself."""

from collections import defaultdict

from skilld.kernel import events as e
from skilld.kernel.turns.events import AskModel


def place(run, permit):
    return (permit.asked_ms - run.effective_priority * 30_000, run.serial)


class ProviderAudit:
    def __init__(self):
        self.granted_ms = defaultdict(list)
        self.permits = {}

    def check(self, board, oracle, event):
        holders = [run for run in oracle.runs.values() if run.permit]
        assert all(run.state == "running" and not run.pause for run in holders), (
            "a permit outlived its call"
        )
        for name in board.providers.sections:
            in_flight = sum(name in run.permit.limits for run in holders)
            assert board.providers.in_flight[name] == in_flight, "calls in flight are miscounted"
        for run in holders:
            is_asker = isinstance(event, e.Checkpoint) and event.run == run.id
            is_asker = is_asker or (isinstance(event, AskModel) and event.turn.id == run.turn)
            if is_asker and run.permit is not self.permits.get(run.id) and not board.observing:
                self.check_grant(board, run)
        self.permits = {run.id: run.permit for run in holders}
        self.check_line(board)

    def check_grant(self, board, run):
        for name in run.permit.limits:
            limit, traffic = board.providers.sections[name], board.providers.traffic[name]
            self.granted_ms[name].append(board.now_ms)
            requests = sum(board.now_ms - at_ms <= 60_000 for at_ms in self.granted_ms[name])
            tokens = sum(traffic.tokens.values())
            kept = (
                board.providers.in_flight[name] <= (limit.max_in_flight or 10**9),
                requests <= (limit.max_requests_per_minute or 10**9),
                tokens <= max(limit.max_tokens_per_minute or 10**9, run.permit.tokens),
                traffic.paused_until_ms <= board.now_ms,
            )
            assert all(kept), "a call was permitted past a provider limit"
        for waiter in board.provider_waiters:
            is_rival = waiter.asking.limits == run.permit.limits and not waiter.asking.missed_turn
            is_ahead = place(waiter, waiter.asking) < place(run, run.permit)
            assert not (is_rival and is_ahead), "a call jumped the line"

    def check_line(self, board):
        """The first in line has been woken, or waits for a call to end or for a timer."""
        waiters = list(board.provider_waiters)
        assert waiters == sorted(waiters, key=lambda run: place(run, run.asking))
        assert not any(run.stop for run in waiters), "a stopped run stands in line"
        for first in [run for run in waiters if not run.asking.missed_turn][:1]:
            timers = board.timers.of.get(first.id, {})
            is_full = any(
                board.providers.in_flight[name] >= (limit.max_in_flight or 10**9)
                for name, limit in board.providers.sections.items()
                if name in first.asking.limits
            )
            is_woken = first in board.provider_turns and "turn" in timers
            assert is_woken or is_full or "room" in timers, "a call that could go was not woken"
