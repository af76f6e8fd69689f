"""Takes over a conversation from the hooks of skilld 0.1.0, which an upgrade has replaced.

Their runs live as long as the host does, so somebody has to end them. The turn goes on as a new
one, from the same place in each transcript.
"""

from __future__ import annotations

import os

from ....client.blocking import drive
from ....client.failures import DaemonUnavailable, RequestError
from ....client.spool import spool
from ...hooks.session import is_alive, locked
from ...hooks.transcript import read_object
from .lane import Agent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....client.link import Steps
    from ...hooks.session import Json, Session

VERSION = [1, 1]


def take_over(session: Session) -> bool:
    """Returns whether any of their runs is still to be ended."""
    path = session.path.rsplit(".", 2)[0] + ".json"
    if os.path.exists(path):
        old = read_object(path)
        file = locked(path)  # Their watcher leaves when the file is gone.
        os.unlink(path)
        os.close(file)
        if old.get("v") == VERSION:
            _take(session, old)
    if runs := session.data.get("released_runs"):
        drive(session.link, _finish(session, runs))
    return bool(runs)


def _take(session: Session, old: Json) -> None:
    turns = [state for state, _ in old["unended"]]
    for agent, entry in old["lanes"].items():
        lane = Agent(session, agent)
        lane.entry["carried"] = entry.get("carried")
        if is_alive(old["pid"]):
            known = ("offset", "since", "counted")
            lane.entry["cursor"] = {name: entry["cursor"][name] for name in known}
        if entry.get("turn"):
            turns.append(entry["turn"])
        elif "opened" in entry and agent:
            del session.data["lanes"][agent]
    runs = session.data.setdefault("released_runs", [])
    for turn in turns:
        for frame in turn["frames"] + turn["ending"]:
            runs += filter(None, [frame["run"]])
            if missed := frame.get("missed"):
                root = turn["frames"][0]["admit"]
                place = {name: root[name] for name in ("profile", "origin", "lane", "workdir")}
                del missed["since"]
                spool({"skill": frame["skill"], **place, **missed}, session.link.state)


def _finish(session: Session, runs: list[str]) -> Steps[None]:
    connections: list[Any] = []
    while runs:
        try:
            session.link.check_not_resting()
            yield connections, "finish", {"run": runs[-1], "outcome": "cancelled"}
        except DaemonUnavailable as error:
            session.link.failed(error)
            break
        except RequestError:
            pass  # It has ended already.
        runs.pop()
    session.link.give_back(connections)
