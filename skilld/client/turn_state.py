"""What a client remembers of a turn between requests. It is plain JSON, and holds no policy.

    turn        the statement that every request repeats, with `skills` as the last reply gave them
    reports     what has happened since, until the daemon acknowledges it
    spooled     how many of those are in the spool as well
    started     when the turn began, in Unix seconds
    asked       the key of the latest model call, until its usage is reported
    answer      the latest reply's `run`, `deferred`, `interrupt`, `near_limit` and `out_of_calls`
    stop        the reply that stopped the turn, which an outage does not lift
    notes       what the model has yet to be told
    waiting_at  when the daemon last said `wait`, or 0
    has_ended   whether `turn.end` has been sent for this round
    shell_calls the files that announce the shell calls in flight

A host whose hooks are short processes keeps it in a file.
"""

from __future__ import annotations

import json
import math
import os
import time
from itertools import compress
from typing import Any

from .spool import given, new_key
from .wire import dumps

Json = dict[str, Any]

STATE_VERSION = 2
ORIGINS = ("interactive", "cron", "background")
MAX_NAME_CHARS = 512
MAX_PATH_CHARS = 4096
MAX_COUNT = 10**12
MAX_ANCESTORS = 16
MAX_NOTES = 16

_KEPT = ("run", "deferred", "interrupt", "near_limit", "out_of_calls")


def new_state(parent: Json | None = None, **place: Any) -> Json:
    """`parent` is the state of the turn that starts this one, whose place it takes by default."""
    above = parent["turn"] if parent else {}
    inherited = {name: above.get(name) for name in ("host", "profile", "workdir", "pid")}
    turn = {"id": new_key(), "pid": os.getpid(), **given(inherited), **given(place)}
    for name in ("id", "lane", "host", "profile", "job", "conversation", "carried_skill"):
        turn[name] = fitted(turn.get(name))
    if parent:
        turn["parent"] = _ancestry(above, MAX_ANCESTORS)
    return {
        "v": STATE_VERSION,
        "turn": given(turn),
        "reports": [],
        "spooled": 0,
        "started": time.time(),
        "asked": None,
        "answer": {},
        "stop": None,
        "notes": [],
        "waiting_at": 0,
        "has_ended": False,
        "shell_calls": [],
    }


def place_from_environment() -> Json:
    """No host says that cron started it, so a crontab line has to."""
    origin = os.environ.get("SKILLD_ORIGIN", "").strip().lower()
    job = os.environ.get("SKILLD_JOB", "").strip()
    return given({"origin": origin if origin in ORIGINS else None, "job": job or None})


def fitted(name: object, max_chars: int = MAX_NAME_CHARS) -> str | None:
    """A name as the daemon takes it: short, and without half characters."""
    text = "" if name is None else str(name)[:max_chars]
    return text.encode(errors="replace").decode() or None


def sendable(fields: Json) -> Json:
    """A host's values as the daemon takes them, since one that it refuses loses the whole call."""
    return given({name: _sendable(name, value) for name, value in fields.items()})


def age_ms(state: Json) -> int:
    return max(round((time.time() - state["started"]) * 1000), 0)


def live_skills(state: Json) -> list[str]:
    """The skills of the last reply, with those that have been loaded or finished since."""
    skills = [skill["name"] for skill in state["turn"].get("skills", ())]
    for report in state["reports"]:
        if report["kind"] == "done":
            del skills[-1:]
        elif report["kind"] == "load" and report.get("skill") not in (None, *skills):
            skills.append(report["skill"])
    return skills


def drop_reports(state: Json, reports: list[Json]) -> None:
    names = {(report["kind"], report["key"]) for report in reports}
    are_kept = [(report["kind"], report["key"]) not in names for report in state["reports"]]
    state["reports"] = list(compress(state["reports"], are_kept))
    state["spooled"] = sum(are_kept[: state["spooled"]])


def take_reply(state: Json, reply: Json, sent: list[Json]) -> None:
    state["waiting_at"] = time.time() if reply["verdict"] == "wait" else 0
    if reply.get("unheard"):
        return
    drop_reports(state, sent)
    state["turn"]["skills"] = reply.get("skills", [])
    state["answer"] = given({name: reply.get(name) for name in _KEPT})
    state["notes"] = [*state["notes"], *reply.get("notes", ())][-MAX_NOTES:]
    if reply["verdict"] in ("stop", "wrap_up"):
        text = reply["text" if reply["verdict"] == "stop" else "marker"]
        state["stop"] = {**reply, "verdict": "stop", "text": text, "skills": [], "notes": []}


def _sendable(name: str, value: Any) -> Any:
    try:
        if name.endswith(("tokens", "_ms", "reserve")):
            return min(max(round(value), 0), MAX_COUNT)
        if name.endswith("_usd"):
            return float(value) if value >= 0 and math.isfinite(value) else None
        if name == "usage":  # A copy, which the host cannot change while it waits to be sent.
            return json.loads(dumps(value)) if isinstance(value, dict) else None
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    if isinstance(value, str | os.PathLike):
        return fitted(value, MAX_PATH_CHARS if name.endswith("path") else MAX_NAME_CHARS)
    return value


def _ancestry(turn: Json, levels: int) -> Json:
    above = turn.get("parent") if levels > 1 else None
    return given({**turn, "parent": above and _ancestry(above, levels - 1)})
