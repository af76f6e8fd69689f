"""The ways in which a request to the daemon can fail, and the stop that ends a run."""

from __future__ import annotations

from typing import Any

from ..errors import SkilldError


class DaemonUnavailable(SkilldError):
    """The daemon is absent, frozen, full, untrusted or of another protocol version."""


class DaemonSilent(DaemonUnavailable):
    """No reply came in time. The request may yet take effect, and the connection is still open."""


class DaemonGone(DaemonUnavailable):
    """An open connection ended, as it does when the daemon restarts."""


class DaemonTooOld(DaemonUnavailable):
    """It knows no turns, but still serves runs."""


class RequestError(SkilldError):
    """The daemon could not make sense of a request. `code` is the JSON-RPC error code."""

    def __init__(self, message: str, code: int = -32602) -> None:
        super().__init__(message)
        self.code = code


class UnknownRun(RequestError):
    """The daemon never had this run, or has forgotten it."""


class Stopped(SkilldError):
    """The daemon refused or stopped a run. The message says why, for a person or a model.

    `partial` is what the run had handed in by the time its block ended.
    """

    def __init__(self, answer: dict[str, Any]) -> None:
        super().__init__(answer)
        self.run: str = answer["run"]
        self.reason: str = answer.get("reason", "")
        self.message: str = answer.get("message", self.reason)
        self.budget_field: str | None = answer.get("budget_field")
        self.cycle: tuple[str, ...] = tuple(answer.get("cycle", ()))
        self.partial: str | None = None

    def __str__(self) -> str:
        return self.message
