"""A turn in a running Hermes: the client's turn, and what Hermes needs while it waits."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from ....client.blocking import Turn
from ....client.decision import Decision
from ....client.turn_base import Outcome
from .internals import Agent
from .planned_turn import PlannedTurn

SHOW_WAIT_AFTER_SECONDS = 2.0
WATCH_CALL_SECONDS = 1.0
# A wrap-up that begins once the grace is over, as after a long tool call, still gets this long.
LATE_WRAP_UP_SECONDS = 60.0


class LiveTurn:
    def __init__(self, turn: Turn, parent: "LiveTurn | None" = None) -> None:
        self.turn = turn
        self.place = turn.state["turn"]
        # The turn that started this subagent.
        self.parent = parent
        self.agent = Agent()
        self.turn_id = self.task_id = ""
        # The session to which Hermes bills the turn's side calls.
        self.session = ""
        # A review or the curator, which read skills to mend them and not to follow them.
        self.is_maintenance = False
        self.plan: PlannedTurn | None = None
        # The skills whose bodies the model has in front of it.
        self.in_context: set[str] = set()
        self.partial = ""
        self.was_cut = False
        # Whether a call to a mixture of agents is in flight.
        self.is_mixing = False
        self.outcome: Outcome | None = None
        self._lock = threading.RLock()
        self._watch_call_at: float | None = None
        self._shell_calls = 0

    def patience(self, seconds: float = math.inf) -> Callable[[Decision], bool]:
        """Waits for that long, or until an interrupt, and keeps Hermes' watchdogs quiet."""
        started, is_shown = time.monotonic(), False
        has_audience = self.parent is None and self.place.get("origin") in (None, "interactive")

        def wait_on(decision: Decision) -> bool:
            nonlocal is_shown
            waited = time.monotonic() - started
            live: LiveTurn | None = self
            while live is not None:  # Hermes gives up on a parent whose subagent seems stuck.
                live.agent.keep_awake(f"waiting for skilld ({decision.reason})")
                live = None if live.place.get("detached") else live.parent
            is_news = has_audience and not is_shown and decision.reason != "calling"
            if is_news and waited >= SHOW_WAIT_AFTER_SECONDS:
                is_shown = True
                self.agent.show_status(f"skilld: {decision.message}")
            return waited < seconds and not (self.outcome or self.agent.is_interrupted)

        return wait_on

    @contextlib.contextmanager
    def calling_model(self, *, is_mixture: bool) -> Iterator[None]:
        grace = LATE_WRAP_UP_SECONDS if self.turn.must_interrupt else WATCH_CALL_SECONDS
        self._watch_call_at, self.was_cut = time.monotonic() + grace, False
        self.is_mixing = is_mixture
        try:
            yield
        finally:
            with self._lock:
                self._watch_call_at, self.is_mixing = None, False
            if self.was_cut:
                self.agent.clear_interrupt()

    def watch_model_call(self) -> None:
        """Cut a call short if the turn was stopped meanwhile, and its grace is over."""
        with self._lock:
            if self._watch_call_at is None or time.monotonic() < self._watch_call_at:
                return
            self._watch_call_at = time.monotonic() + WATCH_CALL_SECONDS
            self.poll()
            if self.turn.must_interrupt and not self.was_cut:
                self.was_cut = True
                self.agent.interrupt()

    @contextlib.contextmanager
    def awaiting(self, commands: tuple[str, ...]) -> Iterator[None]:
        """Around a tool call. These nest, since a script can call the shell tool."""
        with self._lock:
            self._shell_calls += len(commands)
            for command in commands:
                self.turn.before_shell(command)
        try:
            yield
        finally:
            with self._lock:
                self._shell_calls -= len(commands)
                if not self._shell_calls:
                    self.turn.after_shell()

    def poll(self, approval: bool | None = None) -> None:
        with self._lock:
            if self.outcome is None:
                self.turn.poll(approval=approval, wait=False)

    def end(self, outcome: Outcome) -> None:
        with self._lock:
            self.outcome = self.outcome or outcome
            self.turn.end(self.outcome)

    def hand_in_if_ended(self) -> None:
        """A thread that Hermes gave up on may come back after the turn has ended."""
        if self.outcome is not None:
            self.end(self.outcome)
