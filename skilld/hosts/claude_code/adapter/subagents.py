"""Places each subagent under the agent that started it.

SubagentStart names no parent, and the file that does is written after that hook. So a subagent's
turn begins during its first model call, or at the hook that follows it. One in the background
begins as soon as its launch returns, since the turn that launched it may end at any moment.

A *fork* is the subagent that carries out a skill with `context: fork`.
"""

from __future__ import annotations

import os

from ....client.spool import timestamp
from ...hooks.lane import MAIN
from ...hooks.transcript import read_object
from .lane import SIDE_CALLS, Agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hooks.session import Json, Session


def adopt(lane: Agent) -> None:
    """Begin the turn of a subagent that is already at work."""
    facts = _facts(lane)
    agent = facts.get("parentAgentId")
    parent = Agent(lane.session, agent if agent in lane.session.data["lanes"] else MAIN)
    is_detached = facts.get("requestShape") == "background" or not parent.is_open
    # No Agent call started a fork.
    is_fork = bool(facts) and "toolUseId" not in facts
    place(lane, parent, is_detached, is_fork)
    if is_fork and parent.is_open and not parent.entry["tools"]:
        # The skill was typed, so its fork is the whole turn, and no Stop will come.
        parent.entry["answered"] = timestamp()
        carried = parent.entry.get("carried")
        if is_detached:
            parent.end("ok")
        parent.entry["carried"] = carried


def adopt_started(session: Session) -> None:
    """Those that are still inside their first model call."""
    for lane in Agent.all(session):
        if lane.agent not in (MAIN, SIDE_CALLS) and not lane.has_begun and _facts(lane):
            adopt(lane)


def place(lane: Agent, parent: Agent, is_detached: bool, is_fork: bool) -> None:
    if parent.is_open:
        _release_reservation(parent)
    if not lane.has_begun:
        lane.begin(parent)
    if lane.is_open:
        lane.turn.restate(detached=is_detached, fork=is_fork)
        lane.turn.poll()


def end_missing(main: Agent, tasks: list[Json]) -> None:
    """One in the background that was killed, or whose model failed, fires no SubagentStop."""
    running = {task.get("id") for task in tasks}
    for lane in main.children() if running else Agent.all(main.session):
        if lane.is_open and lane.is_detached and lane.agent not in running:
            lane.end("cancelled")


def _release_reservation(parent: Agent) -> None:
    """A subagent could wait for the room that is set aside for its parent's last call."""
    parent.collect()
    if parent.is_open:
        if not os.path.exists(parent.path):
            parent.turn.after_model(tokens=0)  # No usage will come.
        parent.turn.poll()


def _facts(lane: Agent) -> Json:
    return read_object(lane.file(".meta.json"))
