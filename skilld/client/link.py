"""What one client's runs and turns share: settings, spare connections and the outage policy.

The policy is the same for scripts and adapters. Work goes on without a daemon that is absent or
frozen, after one warning, unless it was told to wait a moment ago or the client fails closed.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from ..locations import socket_path, state_folder
from .connection import silent
from .failures import DaemonSilent, DaemonUnavailable
from .leases import Leases

T = TypeVar("T")
Json: TypeAlias = dict[str, Any]
# The idle connections of a run or turn, a method, and its parameters.
Request: TypeAlias = tuple[list[Any], str, Json]
# Each step is a request, or a number of seconds to pause. The blocking and the async client carry
# them out, and send back each result or throw in each failure.
Steps: TypeAlias = Generator[Request | float, Any, T]

RUN_VARIABLE = "SKILLD_RUN"
MAX_SPARE_CONNECTIONS = 16
# Leaves room for an adapter's own work within the 250 ms that a hook may take.
DEFAULT_PATIENCE_MS = 200
# Asking a frozen daemon costs all that patience, so it is left alone for this long.
REST_SECONDS = 2.0
# Work that was told to wait sits out a restart, or each would let the whole queue past its locks.
RESTART_SECONDS = 10.0
RETRY_SECONDS = 0.1


def is_set(variable: str) -> bool:
    return is_on(os.environ.get(variable, ""))


def is_on(value: str) -> bool:
    return value.strip().lower() not in ("", "0", "false", "no", "off")


def switched_off() -> bool:
    return is_set("SKILLD_DISABLE")


def patience_seconds() -> float:
    text = os.environ.get("SKILLD_PATIENCE_MS", "").strip()
    return ((int(text) if text.isdecimal() else 0) or DEFAULT_PATIENCE_MS) / 1000


class Link:
    """Connections are blocking or async as the client is; here they are only kept and closed.

    Attributes:
        outage: what is known of an outage, as plain JSON, which a hook keeps for the next.
    """

    def __init__(
        self,
        socket: str | None = None,
        state: str | None = None,
        timeout_seconds: float | None = None,
        fail_closed: bool | None = None,
        warn: Callable[[str], object] | None = None,
    ) -> None:
        self.path, self.state = socket_path(socket), state_folder(state)
        self.timeout_seconds = patience_seconds() if timeout_seconds is None else timeout_seconds
        self.fail_closed = is_set("SKILLD_FAIL_CLOSED") if fail_closed is None else fail_closed
        self.leases = Leases(self.path)
        self.outage: Json = {}
        self._warn = warn or _log
        self._spare: list[Any] = []
        self._pid = os.getpid()

    def environment(self, run: str | None) -> dict[str, str]:
        variables = {"SKILLD_SOCKET": self.path, "SKILLD_STATE": self.state}
        return {**variables, RUN_VARIABLE: run} if run else variables

    def borrow(self, own: list[Any]) -> Any:
        """One of a run's `own` idle connections, else a spare one, else `None`."""
        try:
            return own.pop()
        except IndexError:
            pass
        if self._pid != os.getpid():  # Replies on a socket shared by a fork go to either process.
            self._pid = os.getpid()
            self.leases = Leases(self.path)
            close_all(self._spare)
        try:
            return self._spare.pop()
        except IndexError:
            return None

    def give_back(self, own: list[Any]) -> None:
        while own and len(self._spare) < MAX_SPARE_CONNECTIONS:
            self._spare.append(own.pop())
        close_all(own)

    def drop_spares(self) -> None:
        close_all(self._spare)

    def check_not_resting(self) -> None:
        if self._is_resting() and not self.fail_closed:
            raise silent(self.path)

    def sits_out(self, told_to_wait_at: float) -> bool:
        return _is_within(RESTART_SECONDS, told_to_wait_at)

    def failed(self, error: DaemonUnavailable) -> None:
        """Work goes on without the daemon."""
        if isinstance(error, DaemonSilent) and not self._is_resting():
            self.outage["silent_at"] = time.time()
        if not self.outage.get("is_told"):
            self.outage["is_told"] = True
            self._warn(f"{error} Work goes on ungoverned, and its usage is kept for the ledger.")

    def recovered(self) -> None:
        self.outage.pop("is_told", None)

    def complain(self, message: str) -> None:
        """Warn of a fault other than an outage, but not twice in a row."""
        if self.outage.get("complaint") != message:
            self.outage["complaint"] = message
            self._warn(message)

    def spool_failed(self) -> None:
        self.complain(f"usage could not be kept for the ledger: cannot write under {self.state}.")

    def _is_resting(self) -> bool:
        return _is_within(REST_SECONDS, self.outage.get("silent_at", 0))


def close_all(connections: list[Any]) -> None:
    while True:
        try:
            connections.pop().close()
        except IndexError:  # Asking first would race with another thread.
            return


def _is_within(seconds: float, unix_seconds: float) -> bool:
    """The lower bound keeps a clock that was set back from prolonging a pause."""
    return 0 <= time.time() - unix_seconds < seconds


def _log(message: str) -> None:
    import logging

    logging.getLogger("skilld").warning("skilld: %s", message)
