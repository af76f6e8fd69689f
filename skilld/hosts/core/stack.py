"""Keeps the daemon's runs in step with a turn's stack of frames, through outages and restarts.

The bottom frame is the turn's own run, which has no skill. Each frame above is a skill that
follows the one below. A frame is plain JSON:

    admit        the parameters of its `admit`
    run          its id, once the daemon has given one
    skill        the catalog's name for its skill
    sent         whether an `admit` may have reached the daemon
    queued       whether the run still waits to start
    shell        whether it has made a shell call, in which a command may have become its child
    locks        paths that the run has yet to acquire
    missed       usage that the daemon has not been told of, as the parameters of a `record`
"""

from __future__ import annotations

import time

from ...client.connection import UnknownRun
from ...client.spool import given, new_key, timestamp
from .link import Dropped

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from .link import Link

    T = TypeVar("T")
    Frame = dict[str, Any]
    Answer = dict[str, Any]

# Bounds both what a killed process takes with it and the length of a spooled line.
MAX_MISSED_CALLS = 50


def new_frame(skill: str | None, **admit: Any) -> Frame:
    return {"admit": {"skill": skill, "key": new_key(), **admit}, "run": None, "skill": skill}


def is_lost(answer: Answer) -> bool:
    return answer.get("reason") == "lost"


class Stack:
    def __init__(self, link: Link, frames: list[Frame]) -> None:
        self._link = link
        self.frames = frames
        self._tied_to_connection = link.connections_made

    @property
    def top(self) -> Frame:
        return self.frames[-1]

    def connected(self, step: Callable[[], T]) -> T:
        """Take a step that needs the daemon, a second time if it finds the connection dropped."""
        try:
            self._connect()
            return step()
        except Dropped:
            self._connect()
            return step()

    def admit(self, frame: Frame, wait_ms: int = 0) -> Answer:
        """Admit the lowest frame that has no run."""
        if not frame.get("sent") and (index := self.frames.index(frame)):
            frame["admit"].update(parent=self.frames[index - 1]["run"], follows=True)
        frame["sent"] = True
        try:
            answer = self._link.call("admit", **frame["admit"], wait_ms=wait_ms)
        except UnknownRun:
            return {"verdict": "stop", "reason": "lost"}
        if not answer.get("read"):
            frame.update(run=answer["run"], skill=answer.get("skill") or frame["skill"])
        return answer

    def ask(self, method: str, frame: Frame, **params: Any) -> Answer:
        try:
            return self._link.call(method, run=frame["run"], **params)
        except UnknownRun:
            return {"verdict": "stop", "reason": "lost"}

    def start_over(self) -> None:
        """Give every frame a new run at the next call, since the daemon has lost the old ones."""
        root = self.frames[0]
        if root["run"]:
            self.ask("finish", root, outcome="cancelled")
        for frame in self.frames:
            admit = frame["admit"]
            admit.update(key=new_key(), load=None, parent=None, detached=None)
            if admit.get("pasted_tokens") and frame["run"]:
                admit["pasted_tokens"] = 0
            frame.update(run=None, sent=False, queued=False)

    def finish(self, frame: Frame, outcome: str) -> None:
        """Raises `Away` if the daemon may still believe that the run is alive."""
        if frame["run"] is None and frame.get("sent"):
            self.admit(frame)  # Its answer never came, and the key fetches it.
        if frame["run"]:
            self.ask("finish", frame, outcome=outcome)

    def let_go_of_commands(self) -> None:
        """End the runs of commands that outlasted their shell calls. Each goes on as a root."""
        parents = {frame["run"] for frame in self.frames if frame.get("shell")}
        host = self.frames[0]["admit"]["lane"].partition(":")[0]
        for run in self._link.call("status")["runs"] if parents else ():
            if run.get("parent") in parents and run["lane"].partition(":")[0] != host:
                self.ask("finish", run, outcome="cancelled")

    def miss(self, frame: Frame, call: dict[str, Any] | None = None) -> None:
        """Keep a model call's charge, or else count a tool call, for the spool."""
        now = time.time()
        missed = frame.setdefault("missed", {"since": now, "tool_calls": 0, "calls": []})
        missed.update(wall_ms=max(0, round((now - missed["since"]) * 1000)), t=timestamp())
        if call is None:
            missed["tool_calls"] += 1
        else:
            missed["calls"].append({**call, "run": frame["run"]})
        if len(missed["calls"]) >= MAX_MISSED_CALLS:
            self.hand_in_missed()

    def hand_in_missed(self) -> None:
        """Tell the daemon of what it missed, through the spool if it is still away."""
        root = self.frames[0]["admit"]
        place = {name: root[name] for name in ("profile", "origin", "lane", "workdir")}
        for frame in self.frames:
            if (missed := frame.pop("missed", None)) is None:
                continue
            del missed["since"]
            missed["calls"] = [given(call) for call in missed["calls"]]
            self._link.record({"key": new_key(), "skill": frame["skill"], **place, **missed})

    def _connect(self) -> None:
        self._link.connect()
        if self._tied_to_connection == self._link.connections_made:
            return
        for frame in self.frames:
            if frame["run"] and frame["admit"].get("tied"):
                self._tie_again(frame)
        self._tied_to_connection = self._link.connections_made

    def _tie_again(self, frame: Frame) -> None:
        try:
            answer = self._link.call("admit", **frame["admit"])
        except UnknownRun:
            return  # Its parent is gone, which the next call finds out.
        if not answer.get("read"):
            frame["run"] = answer["run"]  # A daemon that kept no state has started a new one.
        if frame is not self.top:
            self.frames[self.frames.index(frame) + 1]["admit"]["parent"] = frame["run"]
