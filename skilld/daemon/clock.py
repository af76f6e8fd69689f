"""The windows of caps, by the calendar."""

import contextlib
import time
from datetime import UTC, datetime, timedelta
from typing import Final, NamedTuple
from zoneinfo import ZoneInfo

from skilld.kernel.events import Window
from skilld.protocol import INVALID_PARAMS, ProtocolError

PERIODS: Final = ("hour", "day", "week", "month")


class Windows(NamedTuple):
    by_period: dict[str, Window]
    # They hold from the first of these Unix times until the second.
    start_seconds: float
    end_seconds: float


def windows_at(unix_seconds: float, timezone: str | None) -> Windows:
    """Days, weeks (from Monday) and months follow the local calendar, whatever their length."""
    zone = ZoneInfo(timezone) if timezone else None
    local = datetime.fromtimestamp(unix_seconds, zone)
    # Counted in elapsed time, so that the hour which daylight saving repeats is two windows.
    hour_seconds = int(unix_seconds) - local.minute * 60 - local.second
    day = local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    week = day - timedelta(days=day.weekday())
    month = day.replace(day=1)
    bounds = {
        "hour": (
            f"{datetime.fromtimestamp(hour_seconds, UTC):%Y-%m-%dT%H:%MZ}",
            hour_seconds + 3600,
        ),
        "day": (f"{day:%Y-%m-%d}", (day + timedelta(days=1)).timestamp()),
        "week": (f"{week:%Y-%m-%d}", (week + timedelta(days=7)).timestamp()),
        "month": (f"{month:%Y-%m}", (month + timedelta(days=32)).replace(day=1).timestamp()),
    }
    by_period = {
        period: Window(
            f"{period} {label}", datetime.fromtimestamp(end, UTC).astimezone(zone).isoformat()
        )
        for period, (label, end) in bounds.items()
    }
    return Windows(by_period, hour_seconds, min(end for _, end in bounds.values()))


def unix_seconds_of(text: str) -> float:
    """Reads the `t` of a request."""
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if 1970 < moment.year < 9000:
            # Nudged, so that the milliseconds survive being a float.
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + 0.0001
    message = f"`t` must be a time such as 2026-01-31T09:30:00Z, not {text[:64]!r}."
    raise ProtocolError(INVALID_PARAMS, message)


def periods_holding(unix_seconds: float, timezone: str | None) -> tuple[str, ...]:
    """The kinds of cap window whose current one holds that time."""
    then, now = (windows_at(at, timezone).by_period for at in (unix_seconds, time.time()))
    return tuple(period for period in PERIODS if then[period] == now[period])
