"""One turn of a conversation, or one subagent: a host's events in, decisions out.

A turn holds no policy, starts no thread and never raises for anything that the daemon does. No
method waits longer than its `wait_ms`: on `wait`, the host asks again, so it can look for an
interrupt in between. The host lets one caller in at a time. All that a turn knows is in `state`,
which is plain JSON, so that a host whose hooks are short processes can keep it in a file.
"""

from __future__ import annotations

import os
import time

from ...client import shell_calls
from ...client.connection import RequestError, UnknownRun
from ...client.spool import new_key
from .decision import GO, Decision
from .estimates import RESERVE_TOKENS
from .link import Away, fails_closed
from .stack import Stack, is_lost, new_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .link import Link
    from .stack import Answer, Frame

STATE_VERSION = 1
MAX_NOTES = 16
# A turn that is already waiting sits out a short outage, or every restart of the daemon would let
# the whole queue past its locks.
KEEP_WAITING_SECONDS = 5.0
RECONNECT_SECONDS = 0.05


def new_state(
    lane: str,
    profile: str,
    origin: str,
    *,
    workdir: str | None = None,
    pid: int | None = None,
    parent: str | None = None,
    detached: bool = False,
    carried_skill: str | None = None,
) -> dict[str, Any]:
    """A turn that lives as long as the process `pid`, or else as its link's connection."""
    life = {"pid": pid} if pid else {"tied": True}
    root = new_frame(None, lane=lane, profile=profile, origin=origin, workdir=workdir, **life)
    root["admit"].update(parent=parent, carried_skill=carried_skill)
    if detached and parent:
        root["admit"]["detached"] = True
    return {
        "v": STATE_VERSION,
        "life": life,
        "frames": [root],
        # Skills that the model is done with, until the daemon has been told.
        "ending": [],
        # Loads that are being asked for, each with its refusal once there is one.
        "loading": {},
        "deferred": [],
        "notes": [],
        # The files that announce the shell calls in flight.
        "shell_calls": [],
        "stop": None,
        "told_to_wait_at": 0,
        "has_work_to_wrap_up": False,
    }


class Turn:
    def __init__(self, link: Link, state: dict[str, Any]) -> None:
        self.link = link
        self.state = state
        self._stack = Stack(link, state["frames"])

    @property
    def skills(self) -> list[str]:
        """The turn's live skills, the active one last."""
        return [frame["skill"] for frame in self._stack.frames[1:]]

    @property
    def stop(self) -> Decision | None:
        return self.state["stop"] and Decision("stop", *self.state["stop"])

    def active_run(self) -> str | None:
        """The run to name as a subagent's parent. Admits the turn if need be, and never waits."""
        self._decide(lambda: self._catch_up(0))
        run: str | None = self._working_frame()["run"]
        return run

    def belong_to(self, parent: str | None) -> None:
        """Name a subagent's parent afresh, in case it has to be admitted again after an outage."""
        root = self._stack.frames[0]
        if not root.get("sent"):
            root["admit"]["parent"] = parent

    def take_over_locks(self, run: str | None) -> None:
        """Queue for the locks of a run that is about to end, and whose work goes on here."""

        def step() -> Decision:
            live = self.link.call("explain", run=run).get("live", {})
            self._stack.frames[0]["locks"] = live.get("holds")
            return self._catch_up(0)

        if run:
            self._decide(step)

    def paste(self, skill: str, tokens: int) -> None:
        """The host put a skill's body in the prompt. The next call waits for it, or is stopped."""
        if skill not in self.skills:
            self._stack.frames.append(new_frame(skill, pasted_tokens=tokens, **self.state["life"]))

    def load(self, skill: str, wait_ms: int = 0) -> Decision:
        """The model asks for a skill's body, which it gets on `go`."""
        if self.stop:
            return self.stop
        decision = self._decide(lambda: self._load(skill, wait_ms))
        if decision is None:
            if skill not in self.skills and skill not in self.state["loading"]:
                self._stack.frames.append(new_frame(skill, **self.state["life"]))
            decision = GO
        if decision.action != "wait":
            self.state["loading"].pop(skill, None)
        if decision.action == "go" and skill in self.state["deferred"]:
            self.state["deferred"].remove(skill)
        return decision

    def end_skill(self, outcome: str = "ok") -> str | None:
        """The model is done with the active skill. Returns its name, if there was one."""
        if not self.skills or self.stop:
            return None
        self._stack.hand_in_missed()
        frame = self._stack.frames.pop()
        self.state["ending"].append({**frame, "outcome": outcome})
        self._decide(self._finish_ended_skills)
        self.offer_again(self.state["deferred"])
        self.state["deferred"] = []
        return str(frame["skill"])

    def offer_again(self, deferred: list[str]) -> None:
        """Also for what the lane's last turn still had in `state["deferred"]` when it ended."""
        for skill in deferred:
            self.note(f'The skill "{skill}" was deferred. You may load it now, if you need it.')

    def before_model(
        self,
        model: str | None = None,
        provider: str | None = None,
        context_tokens: int | None = None,
        wait_ms: int = 0,
    ) -> Decision:
        """Answers `go`, `wait`, `stop`, or once in a stopped turn, `wrap_up`."""
        call = {"model": model, "provider": provider, "context_tokens": context_tokens}
        decision = self._checkpoint(wait_ms, reserve=RESERVE_TOKENS, **call) or GO
        if decision.action == "go":
            self.state["has_work_to_wrap_up"] = True
        elif decision.action == "stop" and self.state["has_work_to_wrap_up"]:
            self.state["has_work_to_wrap_up"] = False
            return Decision("wrap_up", decision.reason, decision.message)
        return decision

    def model_called_unasked(self) -> None:
        """The host makes a call that cannot be refused, which leaves work to wrap up."""
        self.state["has_work_to_wrap_up"] = True

    def after_model(self, skills_then: int | None = None, /, **charge: Any) -> None:
        """Charge a model call, with the parameters of `charge`: `usage` or `tokens`, and more.

        A host that learns of usage late says how many skills were live when the call was made.
        """
        charge.setdefault("key", new_key())
        frame = self._working_frame(skills_then)
        if not self._charge(frame, charge):
            self._stack.miss(frame, charge)

    def before_tool(self, tool: str, wait_ms: int = 0) -> Decision:
        """Answers `go`, `wait` or `stop`."""
        decision = self._checkpoint(wait_ms, tool=tool)
        if decision is None:
            self._stack.miss(self._stack.top)
        return decision or GO

    def before_shell(self, command: str) -> None:
        """The turn is about to wait for a command, so a `skilld run` in it becomes its child."""
        frame, pid = self._working_frame(), self.state["life"].get("pid") or os.getpid()
        if frame["run"] and (
            path := shell_calls.announce(
                self.link.state_folder, pid, command, frame["run"], self.skills
            )
        ):
            frame["shell"] = True
            self.state["shell_calls"].append(path)

    def after_shell(self) -> None:
        """No shell call is in flight any more."""
        while self.state["shell_calls"]:
            shell_calls.withdraw(self.state["shell_calls"].pop())

    def after_tool(self, fingerprint: str) -> None:
        self._charge(self._working_frame(), {"fingerprint": fingerprint})

    def poll(self, wait_ms: int = 0) -> Decision:
        """A safe point that counts no call. Answers `go`, `wait` or `stop`."""
        return self._checkpoint(wait_ms) or GO

    def renew(self, approval: bool | None = None) -> None:
        """Keep the runs alive through a restart of the daemon, or say that a person is asked."""
        frame = self._working_frame()
        if frame["run"] is None:
            return
        try:
            self._stack.connected(
                lambda: self._heed(self._stack.ask("renew", frame, approval=approval))
            )
        except (Away, RequestError):
            return  # The next call that needs a decision deals with it.

    def note(self, text: str) -> None:
        if text not in self.state["notes"] and len(self.state["notes"]) < MAX_NOTES:
            self.state["notes"].append(text)

    def take_notes(self) -> str:
        """What the model has yet to be told, or an empty string."""
        notes, self.state["notes"] = self.state["notes"], []
        return "\n".join(f"[skilld] {note}" for note in notes)

    def end(self, outcome: str = "ok") -> bool:
        """End every run. If the daemon was not told, it is false, and may be called again."""
        self.after_shell()
        frames = self._stack.frames
        if not frames:
            return True
        self._stack.hand_in_missed()
        if not frames[0].get("sent"):
            return True

        def finish_from_the_top() -> None:
            self._finish_ended_skills()
            while frames:
                self._stack.finish(frames[-1], outcome)
                frames.pop()

        try:
            self._stack.connected(finish_from_the_top)
        except (Away, RequestError):
            return False
        return True

    def _decide(self, step: Callable[[], Decision | None]) -> Decision | None:
        """Take a step that needs the daemon. `None` means that there was no decision."""
        try:
            decision = self._stack.connected(step)
        except RequestError as error:
            self.link.complain(f"the daemon refused a request, which went ungoverned: {error}")
            return None
        except Away as away:
            return self._without_daemon(str(away))
        is_waiting = decision is not None and decision.action == "wait"
        self.state["told_to_wait_at"] = time.time() if is_waiting else 0
        return decision

    def _without_daemon(self, cause: str) -> Decision | None:
        if 0 <= time.time() - self.state["told_to_wait_at"] < KEEP_WAITING_SECONDS:
            time.sleep(RECONNECT_SECONDS)
            return Decision("wait", "unavailable", cause)
        if fails_closed():
            self.state["has_work_to_wrap_up"] = False
            return self._stopped({"reason": "unavailable", "message": cause})
        return None

    def _checkpoint(self, wait_ms: int, **call: Any) -> Decision | None:
        def step() -> Decision:
            decision = self._catch_up(wait_ms)
            if decision.action != "go":
                return decision
            decision = self._heed(self._ask_top(wait_ms, **call))
            if decision.reason == "calling" and not self.state["shell_calls"]:
                self._stack.let_go_of_commands()
            return decision

        return self.stop or self._decide(step)

    def _ask_top(self, wait_ms: int, **call: Any) -> Answer:
        return self._stack.ask("checkpoint", self._stack.top, wait_ms=wait_ms, **call)

    def _catch_up(self, wait_ms: int) -> Decision:
        """Bring the daemon up to date. A frame is admitted once the one below it has started."""
        self._finish_ended_skills()
        self._stack.hand_in_missed()
        for frame in list(self._stack.frames):
            if frame["run"] is None or frame.get("queued"):
                decision = self._heed(self._start(frame, wait_ms))
                if decision.action != "go":
                    return decision
            if frame.get("locks"):
                decision = self._heed(self._stack.ask("acquire", frame, paths=frame["locks"]))
                if decision.action != "go":
                    return decision
                del frame["locks"]
        return GO

    def _finish_ended_skills(self) -> None:
        while ending := self.state["ending"]:
            self._stack.finish(ending[0], ending[0]["outcome"])
            del ending[0]

    def _start(self, frame: Frame, wait_ms: int) -> Answer:
        if frame["run"]:
            answer = self._stack.ask("checkpoint", frame, wait_ms=wait_ms)
        else:
            answer = self._admit(frame, wait_ms)
        frame["queued"] = answer["verdict"] == "wait"
        # The turn can go on without a skill that the model chose, but not without a pasted one.
        was_put_off = answer.get("reason") == "deferred" and "pasted_tokens" not in frame["admit"]
        is_optional = (frame["admit"].get("load") or was_put_off) and not is_lost(answer)
        if is_optional and (answer.get("read") or answer["verdict"] == "stop"):
            self._drop(frame, answer)
            return {"verdict": "go", "warning": answer.get("warning")}
        return answer

    def _admit(self, frame: Frame, wait_ms: int) -> Answer:
        try:
            return self._stack.admit(frame, wait_ms)
        except RequestError:
            if frame["skill"] is not None:
                self._stack.frames.remove(frame)  # Or every later call would fail on it too.
            raise

    def _drop(self, frame: Frame, answer: Answer) -> None:
        if answer["verdict"] == "stop":
            refusal = [answer.get("reason", ""), answer.get("message", "")]
            if frame["admit"]["skill"] in self.state["loading"]:
                self.state["loading"][frame["admit"]["skill"]] = refusal
            else:
                self.note(f'Do not follow the skill "{frame["skill"]}". {refusal[1]}')
            if refusal[0] == "deferred" and frame["skill"] not in self.state["deferred"]:
                self.state["deferred"].append(frame["skill"])
            if frame["run"] and answer.get("state") != "done":
                self._stack.finish(frame, "cancelled")
        self._stack.frames.remove(frame)

    def _load(self, skill: str, wait_ms: int) -> Decision:
        loading = self.state["loading"]
        if skill not in loading:
            decision = self._catch_up(wait_ms)
            if decision.action != "go":
                return decision
            loading[skill] = None
            self._stack.frames.append(new_frame(skill, load=True, **self.state["life"]))
        decision = self._catch_up(wait_ms)
        return Decision("refuse", *loading[skill]) if loading[skill] else decision

    def _working_frame(self, skills: int | None = None) -> Frame:
        """The frame that pays: the top, unless that still waits to start."""
        frames = self._stack.frames[: None if skills is None else skills + 1]
        return next((frame for frame in reversed(frames) if not frame.get("queued")), frames[0])

    def _charge(self, frame: Frame, charge: dict[str, Any]) -> bool:
        if frame["run"] is None:
            return False
        try:
            answer = self._stack.connected(
                lambda: self.link.call("charge", run=frame["run"], **charge)
            )
        except (Away, UnknownRun):
            return False
        except RequestError as error:
            if "usage" not in charge:
                return False
            self.link.complain(f"the provider's usage is unreadable, so it is estimated: {error}")
            rest = {name: value for name, value in charge.items() if name != "usage"}
            return self._charge(frame, {**rest, "tokens": RESERVE_TOKENS, "estimated": True})
        if not is_lost(answer):
            self._heed(answer)
        return True

    def _heed(self, answer: Answer) -> Decision:
        if answer.get("warning"):
            self.note(answer["warning"])
        if is_lost(answer):
            self._stack.start_over()
            return Decision("wait", "lost", "The daemon lost this turn, which is admitted again.")
        if answer["verdict"] == "stop":
            return self._stopped(answer)
        if answer["verdict"] == "wait":
            return Decision("wait", answer.get("reason", ""), answer.get("message", ""))
        return GO

    def _stopped(self, answer: Answer) -> Decision:
        if self.state["stop"] is None:
            self.state["stop"] = [answer.get("reason", ""), answer.get("message", "")]
        return Decision("stop", *self.state["stop"])
