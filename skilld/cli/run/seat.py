"""The run in which `skilld run` executes its command."""

from __future__ import annotations

import math
import os
import threading

from skilld.client.failures import DaemonUnavailable, RequestError, Stopped
from skilld.client.shell_calls import find_caller
from skilld.client.spool import new_key

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from skilld.client.blocking import Client, Run

# How a child hears that its agent has moved on.
_LET_GO = ("finished", "parent_ended")


class Seat:
    """In an agent's shell the run is a child of the turn, which it would otherwise queue behind.

    A command that outlasts the agent's call was sent to the background, and goes on as a root.
    """

    def __init__(
        self, client: Client, skill: str, state: str | None, options: dict[str, Any]
    ) -> None:
        self._new_root: Callable[[], Run] = lambda: client.run(skill, **options)
        self._lock = threading.Lock()
        is_placed = options.get("detached")
        caller = None if is_placed else find_caller(state)
        self._is_joined = caller is not None
        if caller is None:
            self.run: Run = self._new_root()
            return
        parent, live_skills = caller
        # Commands in a pipeline must not take turns at one lane.
        place: dict[str, Any] = {"lane": options.get("lane") or f"shell:{new_key()}"}
        # A skill that wraps its own script is at work already, which is no cycle.
        own_name = skill
        if live_skills and skill not in live_skills:
            own_name = _own_name(client, skill, parent, options.get("profile"))
        name = None if own_name in live_skills else skill
        self.run = client.run(name, **{**options, **place, "parent": parent})

    def __enter__(self) -> Seat:
        try:
            self.run.__enter__()
        except Stopped as stop:
            self._go_on_alone(stop)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock:
            self._is_joined = False
        self.run.__exit__(kind, error, traceback)

    def await_stop(self) -> None:
        """Raises `Stopped`."""
        try:
            self.run.sleep(math.inf)
        except Stopped as stop:
            self._go_on_alone(stop)
            self.run.sleep(math.inf)

    def _go_on_alone(self, stop: Stopped) -> None:
        with self._lock:
            if not (self._is_joined and stop.reason in _LET_GO):
                raise stop
            self._is_joined = False
            self.run.__exit__(None, None, None)
            self.run = self._new_root()
        self.run.__enter__()


def _own_name(client: Client, skill: str, parent: str, profile: str | None) -> str:
    """The catalog's name for `skill`, or that name itself if the daemon cannot say."""
    try:
        place = {"parent": parent, "profile": profile, "workdir": os.getcwd()}
        return str(client.call("resolve", skill=skill, **place)["skill"])
    except (DaemonUnavailable, RequestError, OSError):
        return skill
