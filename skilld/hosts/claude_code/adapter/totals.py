"""Finds the calls that are in no transcript, such as those for a title, in the host's own totals.

The host writes a `cost-state` row just before SessionEnd. It covers the whole conversation, so what
is missing is that row, less the one from before this process, less what the hooks have charged.

The session's `totals` holds the last two: `before`, with its `start`, and `charged`, by model.
"""

from __future__ import annotations

from ...hooks.transcript import follow, size_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ...hooks.session import Json, Session

TAIL_BYTES = 1 << 16
# The names in a usage object, and in the host's totals.
COUNTERS = {
    "input_tokens": "inputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "output_tokens": "outputTokens",
}


def start(session: Session, source: object) -> None:
    """Nothing is inferred unless it is known what the totals began with."""
    before = _last_row(session) if source == "resume" else {}
    session.data.pop("totals", None)
    if before or source == "startup":
        kept = {"start": before.get("startTime"), "before": before.get("modelUsage", {})}
        session.data["totals"] = {**kept, "charged": {}}


def count(session: Session, model: str | None, usage: Json) -> None:
    """The top of a usage object leaves out its iterations of other kinds, such as an advisor's."""
    if totals := session.data.get("totals"):
        others = [part for part in usage.get("iterations") or () if part.get("type") != "message"]
        for part in (usage, *others):
            charged = totals["charged"].setdefault(_plain(part.get("model") or model), {})
            for name in COUNTERS:
                charged[name] = charged.get(name, 0) + (part.get(name) or 0)


def missing(session: Session) -> list[Json]:
    """A charge for each model. A router may rename one, so all together bound each."""
    totals, row = session.data.pop("totals", None), _last_row(session)
    if not totals or not row or totals["start"] not in (None, row["startTime"]):
        return []
    used = {
        model: {
            name: now[name] - totals["before"].get(model, {}).get(name, 0)
            for name in (*COUNTERS.values(), "costUSD")
        }
        for model, now in row["modelUsage"].items()
    }
    room = {
        ours: sum(each[theirs] for each in used.values())
        - sum(each[ours] for each in totals["charged"].values())
        for ours, theirs in COUNTERS.items()
    }
    calls = []
    for model, each in sorted(used.items(), key=lambda item: item[1]["costUSD"]):
        charged, usage = totals["charged"].get(_plain(model), {}), {}
        for ours, theirs in COUNTERS.items():
            usage[ours] = max(min(each[theirs] - charged.get(ours, 0), room[ours]), 0)
            room[ours] -= usage[ours]
        is_whole = all(usage[ours] == each[theirs] for ours, theirs in COUNTERS.items())
        cost = each["costUSD"] if is_whole and not row.get("hasUnknownModelCost") else None
        if any(usage.values()):
            calls.append({"model": _plain(model), "usage": usage, "host_cost_usd": cost})
    return calls


def _plain(model: object) -> str:
    return str(model).partition("[")[0]


def _last_row(session: Session) -> Json:
    path, rows = session.data["transcript"], list["Json"]()
    follow(path, {"offset": max(size_of(path) - TAIL_BYTES, 0)}, (b'"cost-state"',), rows.append)
    return next((row for row in reversed(rows) if row.get("type") == "cost-state"), {})
