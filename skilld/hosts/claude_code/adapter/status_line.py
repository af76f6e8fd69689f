"""Passes on how full a subscription's windows are, which the host tells only its status line."""

from __future__ import annotations

import time

from ....client.blocking import Turn
from ....client.link import switched_off
from ....client.turn_state import new_state
from ...hooks.adapter import read_event
from ...hooks.session import linked

WINDOWS = {"five_hour": "5h", "seven_day": "7d"}


def pass_on_quota(_folder: str, socket: str = "", state: str = "") -> None:
    limits = {} if switched_off() else read_event().get("rate_limits") or {}
    turn = Turn(linked(socket, state, lambda _warning: None), new_state(), renews=False)
    for name, window in WINDOWS.items():
        if reading := limits.get(name):
            resets_in_ms = round((reading["resets_at"] - time.time()) * 1000)
            turn.quota("anthropic", window, reading["used_percentage"], resets_in_ms)
