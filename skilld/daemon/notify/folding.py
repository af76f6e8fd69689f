"""Folds the repeats of one cause, so that a job which fails all night sends a few messages."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Final

from skilld.kernel.events import Alert
from skilld.text import counted

HOUR_SECONDS: Final = 3600
# The quiet after a message doubles for as long as its cause goes on.
FIRST_QUIET_SECONDS: Final = HOUR_SECONDS
MAX_QUIET_SECONDS: Final = 24 * HOUR_SECONDS
MAX_CAUSES: Final = 1000
# An operator who has dealt with one of these wants to hear of the next.
MESSAGES_BEFORE_QUIET: Final = dict.fromkeys(
    ("run_held", "cap_warning", "cap_reached", "deadlock", "ungoverned"), 3
)


@dataclass
class _Cause:
    quiet_until: float
    quiet_seconds: float = FIRST_QUIET_SECONDS
    sent: int = 0
    untold: int = 0
    last: Alert | None = None


class Folding:
    def __init__(self) -> None:
        self._causes: dict[Hashable, _Cause] = {}

    @property
    def has_untold(self) -> bool:
        return any(cause.untold for cause in self._causes.values())

    def admits(self, alert: Alert, now: float) -> bool:
        """Whether to send the alert. If not, it is counted for a summary."""
        key = _cause_of(alert)
        cause = self._causes.pop(key, None)
        if cause is None or (now >= cause.quiet_until and not cause.untold):
            cause = _Cause(now + FIRST_QUIET_SECONDS)
        self._causes[key] = cause
        if len(self._causes) > MAX_CAUSES:
            del self._causes[next(iter(self._causes))]
        if cause.sent < MESSAGES_BEFORE_QUIET.get(alert.event, 1):
            cause.sent += 1
            return True
        cause.untold, cause.last = cause.untold + 1, alert
        return False

    def due(self, now: float) -> Iterator[Alert]:
        """For each cause whose quiet is over, its last alert, with how many it stands for."""
        for cause in self._causes.values():
            if cause.untold and cause.last and now >= cause.quiet_until:
                note = f"This has happened {counted(cause.untold, 'time')} since the last message."
                details = {**cause.last.details, "repeats": cause.untold}
                yield Alert(cause.last.event, f"{cause.last.message} {note}", details)
                cause.quiet_seconds = min(2 * cause.quiet_seconds, MAX_QUIET_SECONDS)
                cause.quiet_until, cause.untold = now + cause.quiet_seconds, 0


def _cause_of(alert: Alert) -> Hashable:
    details = alert.details
    if details.get("reason") == "cap_exceeded" and alert.event == "run_stopped":
        return "a cap"  # One spent cap stops every job under it, and has told of itself.
    if alert.event == "config_rejected":
        return alert.message
    names = ("reason", "profile", "cap", "each", "cycle", "job" if details.get("job") else "skill")
    return (alert.event, *map(details.get, names))
