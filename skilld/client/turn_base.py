"""One turn's requests, with no socket I/O: what the blocking and the async turn have in common.

Each request is a generator of steps, as in `run_requests.py`. Nothing here raises for anything
that the daemon does, and threads or tasks may share a turn.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from itertools import takewhile
from typing import Any, Literal

from . import shell_calls, turn_state
from .decision import Decision, without_daemon
from .failures import DaemonGone, DaemonSilent, DaemonUnavailable, RequestError
from .link import RETRY_SECONDS, Link, Steps, close_all
from .spool import new_key, spool_turn, timestamp
from .turn_state import Json, sendable

Outcome = Literal["ok", "error", "cancelled"]
# Whether to wait, or a function that is shown each `wait` and says whether to wait on.
Patience = bool | Callable[[Decision], bool]

# How long the daemon holds each reply, and so how soon a waiting turn notices an interrupt.
HOLD_MS = 250
# Bounds what a host that is killed during an outage takes with it.
MAX_UNSPOOLED_REPORTS = 50
# Older ones are left to the spool, so that a request stays short.
MAX_REPORTS = 500
# Enough for a restart, then a turn that has to be opened again, then the request itself.
ATTEMPTS = 3


class BaseTurn:
    """
    Attributes:
        state: all that the turn knows, as plain JSON.
        outcome: how the turn ends when its block does, unless that raises.
    """

    def __init__(self, link: Link, state: Json, *, renews: bool = True) -> None:
        self.state = state
        self.outcome: Outcome = "ok"
        self._link = link
        self._renews = renews
        self._lock = threading.RLock()
        self._connections: list[Any] = []
        self._renewal: Json = {}

    @property
    def id(self) -> str:
        return str(self.state["turn"]["id"])

    @property
    def run(self) -> str | None:
        """The id of the active run, once the daemon has named one."""
        run: str | None = self.state["answer"].get("run")
        return run

    @property
    def skills(self) -> list[str]:
        """The turn's live skills, the active one last."""
        with self._lock:
            return turn_state.live_skills(self.state)

    @property
    def deferred(self) -> list[str]:
        """The skills that were refused until the active one is done."""
        return list(self.state["answer"].get("deferred", ()))

    @property
    def stop(self) -> Decision | None:
        """Why the turn was stopped, if it was."""
        return Decision(self.state["stop"]) if self.state["stop"] else None

    @property
    def must_interrupt(self) -> bool:
        """Whether the turn was stopped and its grace is over, so a call in flight should be cut."""
        return bool(self.state["answer"].get("interrupt"))

    @property
    def is_near_limit(self) -> bool:
        """Whether a few more calls could reach a limit, so that late usage is worth waiting for."""
        return bool(self.state["answer"].get("near_limit"))

    @property
    def is_out_of_calls(self) -> bool:
        """Whether a `poll` has just found that a budget allows no further model call."""
        return bool(self.state["answer"].get("out_of_calls"))

    @property
    def environment(self) -> dict[str, str]:
        """Variables by which the work of a subprocess becomes this turn's child."""
        return self._link.environment(self.run)

    def paste(self, skill: str, tokens: int = 0) -> None:
        """The prompt holds the skill's body, about `tokens` long. The next call waits for it."""
        self._report("load", skill=skill, pasted_tokens=tokens)

    def loaded(self, skill: str) -> None:
        """The model got a skill's body unasked."""
        self._report("load", skill=skill)

    def called_tool(self, tool: str) -> None:
        """A tool was called unasked."""
        self._report("tool", tool=tool)

    def skill_done(self, outcome: Outcome = "ok") -> str | None:
        """The model is done with the active skill. Returns its name, if there is one."""
        with self._lock:
            if self.stop or not (skills := self.skills):
                return None
            self._report("done", outcome=outcome)
            return skills[-1]

    def after_model(
        self, usage: object = None, *, key: str | None = None, asked: str | None = None, **call: Any
    ) -> None:
        """Report a model call, with the parameters of `charge`. It is sent with the next request.

        Usage that comes after a later `before_model` names its own one's key as `asked`.
        """
        if hasattr(usage, "model_dump"):  # The OpenAI, Anthropic and Google libraries' objects.
            usage = usage.model_dump(mode="json", exclude_none=True)
        with self._lock:
            asked = asked or self.state["asked"]
            if asked == self.state["asked"]:
                self.state["asked"] = None
            self._report("usage", key, usage=usage, asked=asked, **call)

    def after_side_call(self, usage: object = None, **call: Any) -> None:
        """Report a call that the host made for itself and did not ask about, as for compression."""
        self._report("usage", usage=usage, side=True, **call)

    def after_tool(
        self,
        tool: str,
        arguments: object,
        result: object,
        *,
        failed: bool = False,
        duration_ms: int = 0,
        key: str | None = None,
    ) -> None:
        """Report a tool's result, as hashes. A load or `skill_done` needs no report."""
        from .hashes import tool_hashes  # Only the hook that follows a tool pays for loading it.

        hashes = tool_hashes(tool, arguments, result)
        self._report("result", key, **hashes, failed=bool(failed) or None, duration_ms=duration_ms)

    def before_shell(self, command: str) -> None:
        """The turn is about to wait for a command, so governed work in that becomes its child."""
        pid = self.state["turn"].get("pid") or os.getpid()
        with self._lock:
            if self.run and (
                path := shell_calls.announce(self._link.state, pid, command, self.run, self.skills)
            ):
                self.state["shell_calls"].append(path)

    def after_shell(self) -> None:
        """No shell call is in flight any more."""
        with self._lock:
            while self.state["shell_calls"]:
                shell_calls.withdraw(self.state["shell_calls"].pop())

    def restate(self, **place: Any) -> None:
        """Say what has turned out since the turn began: that it is `detached`, or a `fork`."""
        with self._lock:
            self.state["turn"].update(place)

    def take_notes(self) -> str:
        """What the model has yet to be told, or an empty string."""
        with self._lock:
            notes, self.state["notes"] = self.state["notes"], []
        return "\n".join(notes)

    def renewal(self) -> tuple[str, Json]:
        """The lease thread's request for the turn. It hands in reports that change no skill."""
        with self._lock:
            reports = takewhile(lambda r: r["kind"] not in ("load", "done"), self.state["reports"])
            self._renewal = {"turn": dict(self.state["turn"]), "reports": list(reports)}
            return "turn.poll", self._renewal

    def hear(self, reply: Json) -> None:
        """Leaves the skills as they are, since a later reply may have come first."""
        with self._lock:
            is_same_round = self._renewal["turn"].get("round") == self.state["turn"].get("round")
            if reply["verdict"] == "over" and is_same_round and not self.state["has_ended"]:
                # A newer turn has its lane, and would be ended if this one were opened again.
                self._link.leases.forget(self)
                self._spool(None)
            if reply.get("unheard"):
                return
            turn_state.drop_reports(self.state, self._renewal["reports"])
            self.state["answer"].setdefault("run", reply.get("run"))
            self.state["notes"] += reply.get("notes", ())
            if reply["verdict"] == "stop":
                self.state["stop"] = self.state["stop"] or reply
                self.state["answer"]["interrupt"] = reply.get("interrupt", False)

    def _before_model(self, key: str | None, wait: Patience, **call: Any) -> Steps[Decision]:
        key = key or new_key()
        decision = yield from self._decide("turn.model", {"key": key, **call}, wait)
        if decision is None or decision.verdict in ("go", "wrap_up"):
            self.state["asked"] = key
        decision = decision or Decision({"verdict": "go"})
        if decision.verdict == "go":
            decision.text = self.take_notes()
        return decision

    def _before_tool(
        self,
        tool: str | None,
        load: str | None,
        load_path: str | None,
        key: str | None,
        wait: Patience,
    ) -> Steps[Decision]:
        key = key or new_key()
        params = {"key": key, "tool": tool, "load": load, "load_path": load_path}
        decision = yield from self._decide("turn.tool", params, wait)
        if decision is None and tool is not None:
            self._report("tool", key, tool=tool)
        if decision is None and (load or load_path):
            self._report("load", key, skill=load, path=load_path)
        return decision or Decision({"verdict": "go"})

    def _poll(self, idle: bool, approval: bool | None, wait: Patience) -> Steps[Decision]:
        params = {"key": new_key(), "idle": idle or None, "approval": approval}
        decision = yield from self._decide("turn.poll", params, idle and wait, is_permit=idle)
        return decision or Decision({"verdict": "go"})

    def _quota(self, **reading: Any) -> Steps[None]:
        """A reading that is not delivered is dropped, since the next call brings a newer one."""
        try:
            self._link.check_not_resting()
            yield self._connections, "quota", reading
        except (DaemonUnavailable, RequestError):
            return

    def _end(self, outcome: Outcome) -> Steps[None]:
        self.after_shell()
        with self._lock:
            self._link.leases.forget(self)
            if self.state["has_ended"] and not self.state["reports"]:
                return
            self.state["has_ended"] = True
        ending = {"outcome": outcome, "wall_ms": turn_state.age_ms(self.state)}
        is_told = False
        try:
            yield from self._exchange("turn.end", ending)
            is_told = True
        except DaemonUnavailable as error:
            self._link.failed(error)
            # If the daemon never had the turn, it holds nothing, and the spool is soon enough.
            if self._renews and (self.run or isinstance(error, DaemonSilent)):
                line = self._line(outcome, self.state["reports"])
                self._link.leases.owe(self.id, "turn.end", line)
        except RequestError as error:
            self._link.complain(f"the daemon refused the end of a turn: {error}")
        finally:
            if not is_told:
                self._spool(outcome)
            (self._link.give_back if is_told else close_all)(self._connections)

    def _decide(
        self, method: str, params: Json, wait: Patience, *, is_permit: bool = True
    ) -> Steps[Decision | None]:
        """`None` means that the work goes on without the daemon's word."""
        with self._lock:
            if self.state["has_ended"]:
                self._next_round()
            if self._renews:
                self._link.leases.keep(self)
        params = sendable(params)
        hold_ms = HOLD_MS if wait is True else 0
        while True:
            try:
                reply = yield from self._exchange(method, {**params, "wait_ms": hold_ms or None})
                hold_ms = HOLD_MS
            except RequestError as error:
                self._link.complain(f"the daemon refused a request, which went ungoverned: {error}")
                return self.stop
            except DaemonUnavailable as error:
                if self.stop or not is_permit:
                    return self.stop
                if self._link.sits_out(self.state["waiting_at"]):
                    reply, hold_ms = without_daemon("wait", str(error)), 0
                    yield RETRY_SECONDS
                elif self._link.fail_closed:
                    return Decision(without_daemon("stop", str(error)))
                else:
                    self._link.failed(error)
                    return None
            if self.stop and reply["verdict"] != "wrap_up":
                return self.stop  # Even a daemon that has forgotten the stop does not lift it.
            decision = Decision(reply)
            if decision.verdict != "wait" or not (wait(decision) if callable(wait) else wait):
                return decision
            if self.state["has_ended"]:  # Another request would open it in a daemon that forgot.
                return Decision(without_daemon("stop", "The turn is over."))

    def _exchange(self, method: str, params: Json) -> Steps[Json]:
        self._link.check_not_resting()
        for _ in range(ATTEMPTS):
            with self._lock:
                # A hook's connection closes when the hook ends, and the turn goes on.
                turn = {**self.state["turn"], "tied": self._renews}
                reports = list(self.state["reports"])
            try:
                request = {"turn": turn, "reports": reports or None, **params}
                reply: Json = yield self._connections, method, request
            except DaemonGone:
                close_all(self._connections)
                self._link.drop_spares()
                continue
            except RequestError as error:
                if not reports:
                    raise
                self._link.complain(f"the daemon refused a turn's reports: {error}")
                self._spool_apart(reports)
                with self._lock:
                    turn_state.drop_reports(self.state, reports)
                continue
            self._link.recovered()
            with self._lock:
                if reply["verdict"] != "over":
                    turn_state.take_reply(self.state, reply, reports)
                    return reply
                if self.state["has_ended"]:
                    return without_daemon("stop", "The turn is over.")
                if turn.get("round") == self.state["turn"].get("round"):
                    self._next_round()
        raise DaemonUnavailable(f"the daemon at {self._link.path} keeps dropping this turn.")

    def _next_round(self) -> None:
        self.state["has_ended"] = False
        self.state["turn"]["round"] = self.state["turn"].get("round", 0) + 1

    def _report(self, kind: str, key: str | None = None, **fields: Any) -> None:
        after_ms = turn_state.age_ms(self.state)
        report = sendable({"kind": kind, "key": key or new_key(), "after_ms": after_ms, **fields})
        with self._lock:
            self.state["reports"].append(report)
            if kind == "usage" and self.state["has_ended"] and self._renews:
                self._spool_apart([report])  # No request may follow.
            if len(self.state["reports"]) - self.state["spooled"] >= MAX_UNSPOOLED_REPORTS:
                self._spool(None)

    def _spool(self, outcome: Outcome | None) -> None:
        """Without an outcome the reports are also kept, for the turn's next request."""
        with self._lock:
            state = self.state
            news = state["reports"][state["spooled"] :]
            state["reports"] = [] if outcome else state["reports"][-MAX_REPORTS:]
            state["spooled"] = len(state["reports"])
        if (news or outcome) and not spool_turn(self._line(outcome, news), self._link.state):
            self._link.spool_failed()

    def _spool_apart(self, reports: list[Json]) -> None:
        """Each gets a file, so that one that the daemon cannot read spoils no other."""
        for report in reports:
            if not spool_turn(self._line(None, [report]), self._link.state):
                self._link.spool_failed()

    def _line(self, outcome: Outcome | None, reports: list[Json]) -> Json:
        """The parameters of a `turn.end` that is delivered later."""
        with self._lock:
            line = {"turn": dict(self.state["turn"]), "reports": list(reports), "outcome": outcome}
        return {**line, "t": timestamp(), "wall_ms": turn_state.age_ms(self.state)}
