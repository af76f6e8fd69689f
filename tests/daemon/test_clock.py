from datetime import datetime

import pytest

from skilld.config import Config
from skilld.daemon.clock import windows_at


def windows(moment, zone):
    return windows_at(
        datetime.fromisoformat(moment).timestamp(), Config(timezone=zone)
    ).calendar.windows


@pytest.mark.parametrize(
    ("moment", "zone", "per", "resets_at"),
    [
        ("2026-12-25T23:30Z", "Asia/Tokyo", "day", "2026-12-27T00:00:00+09:00"),
        ("2026-12-25T10:00Z", "Asia/Kolkata", "hour", "2026-12-25T16:00:00+05:30"),
        ("2026-12-27T12:00Z", "UTC", "week", "2026-12-28T00:00:00+00:00"),
        ("2026-12-31T12:00Z", "UTC", "month", "2027-01-01T00:00:00+00:00"),
        ("2026-03-29T00:30Z", "Europe/Paris", "day", "2026-03-30T00:00:00+02:00"),
    ],
)
def test_a_window_ends_by_the_operators_calendar(moment, zone, per, resets_at):
    assert windows(moment, zone)[per].resets_at == resets_at


def test_the_hour_that_daylight_saving_repeats_is_two_windows_of_one_day():
    first, second = (windows(f"2026-10-25T0{hour}:30Z", "Europe/Paris") for hour in (0, 1))
    assert first["hour"].label < second["hour"].label
    assert first["day"] == second["day"]
