"""The windows of caps, by the calendar or rolling."""

import contextlib
import math
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from skilld import periods
from skilld.config import Config
from skilld.kernel.events import Calendar, Window
from skilld.protocol import INVALID_PARAMS, ProtocolError


class Windows(NamedTuple):
    calendar: Calendar
    # They hold from the first of these Unix times until the second.
    start_seconds: float
    end_seconds: float


def windows_at(unix_seconds: float, config: Config) -> Windows:
    """Days, weeks (from Monday) and months follow the local calendar, whatever their length."""
    zone = ZoneInfo(config.timezone) if config.timezone else None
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
        period: Window(f"{period} {label}", _local(end, zone))
        for period, (label, end) in bounds.items()
    }
    start, end = float(hour_seconds), min(end for _, end in bounds.values())
    unix_ms = int(unix_seconds * 1000)
    for per in {cap.per for cap in config.caps}:
        if length_ms := periods.rolling_ms(per):
            bucket_ms = -(-length_ms // periods.BUCKETS)
            first_ms = unix_ms - unix_ms % bucket_ms
            times = (first_ms + n * bucket_ms for n in range(1, periods.BUCKETS + 2))
            lapses = {at_ms: _local(at_ms / 1000, zone) for at_ms in times}
            by_period[per] = Window(f"rolling {length_ms}", lapses[max(lapses)], lapses)
            start, end = max(start, first_ms / 1000), min(end, (first_ms + bucket_ms) / 1000)
    return Windows(Calendar(by_period, unix_ms), start, end)


def _local(unix_seconds: float, zone: ZoneInfo | None) -> str:
    return datetime.fromtimestamp(math.ceil(unix_seconds), UTC).astimezone(zone).isoformat()


def unix_seconds_of(text: str) -> float:
    """Reads the `t` of a request."""
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if 1970 < moment.year < 9000:
            # Nudged, so that the milliseconds survive being a float.
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + 0.0001
    message = f"`t` must be a time such as 2026-01-31T09:30:00Z, not {text[:64]!r}."
    raise ProtocolError(INVALID_PARAMS, message)


def periods_holding(unix_seconds: float, config: Config) -> tuple[str, ...]:
    """The kinds of cap window whose current one holds that time."""
    if not config.caps:
        return ()
    now_seconds = time.time()
    then, now = (windows_at(at, config).calendar.windows for at in (unix_seconds, now_seconds))
    age_ms = (now_seconds - unix_seconds) * 1000
    return tuple(
        per
        for per in now
        if then[per] == now[per] or age_ms < (periods.rolling_ms(per) or -math.inf)
    )
