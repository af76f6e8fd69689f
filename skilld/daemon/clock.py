"""The windows of caps, by the calendar."""

from datetime import UTC, datetime, timedelta
from typing import Final, NamedTuple
from zoneinfo import ZoneInfo

from skilld.kernel.events import Window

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
