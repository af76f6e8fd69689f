"""Keeps usage that the daemon could not be told of, in files that it collects when it is back."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Any

from ..locations import SPOOL_NAME, SPOOLED_TURN_SUFFIX, state_folder
from ..timestamps import timestamp as format_time
from .wire import dumps

SPOOL_VERSION = 1


def new_key() -> str:
    """A request key that no other process or machine will choose."""
    return os.urandom(12).hex()


def timestamp(unix_ms: int | None = None) -> str:
    """A time, by default now, as the ledger writes it."""
    return format_time(time.time() if unix_ms is None else unix_ms / 1000)


def spool(record: dict[str, Any], state: str | None = None) -> bool:
    """Store the parameters of one `record` request, and say whether that worked.

    It never raises: a full disk must not break the agent. `key` and `t` are filled in if absent,
    and parameters that are `None` are left out, except `skill`.
    """
    return _write(complete(record), ".jsonl", state)


def spool_turn(ending: dict[str, Any], state: str | None = None) -> bool:
    """The same for the parameters of one `turn.end`."""
    return _write({"v": SPOOL_VERSION, **ending}, SPOOLED_TURN_SUFFIX, state)


def _write(params: dict[str, Any], suffix: str, state: str | None) -> bool:
    folder = os.path.join(state_folder(state), SPOOL_NAME)
    name = os.path.join(folder, f"{time.time_ns()}-{new_key()}")
    try:
        line = dumps(params) + b"\n"
        os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(f"{name}.tmp", "xb") as file:
            file.write(line)
        os.rename(f"{name}.tmp", name + suffix)
    except (OSError, TypeError, ValueError, RecursionError):
        with suppress(OSError):
            os.unlink(f"{name}.tmp")
        return False
    return True


def complete(record: dict[str, Any]) -> dict[str, Any]:
    """The record as it is spooled."""
    whole = {
        "v": SPOOL_VERSION,
        "key": new_key(),
        "skill": None,
        "t": timestamp(),
        **given(record),
    }
    if "calls" in whole:
        whole["calls"] = [given(call) for call in record["calls"]]
    return whole


def given(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}
