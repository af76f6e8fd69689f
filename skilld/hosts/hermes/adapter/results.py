"""Reads the results of Hermes' tools, live and in its history."""

import json
from typing import Any

# A process's uptime is news only after a real wait, or rapid polls would all seem to differ.
UPTIME_STEP_SECONDS = 30


def judged(result: Any) -> tuple[object, bool]:
    """What of a result is hashed to find loops, and whether the tool failed."""
    fields = parsed(result)
    if isinstance(uptime := fields.get("uptime_seconds"), int | float):
        fields["uptime_seconds"] = uptime // UPTIME_STEP_SECONDS
    failed = fields.get("error") or fields.get("exit_code") or fields.get("success") is False
    return fields or result, bool(failed)


def parsed(result: Any) -> dict[str, Any]:
    try:
        fields = json.loads(result)
    except (TypeError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
