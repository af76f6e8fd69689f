from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from skilld.errors import UsageError
from skilld.report.times import parse_time

ZONE = ZoneInfo("America/New_York")
FRIDAY = datetime(2026, 12, 25, 10, 15, tzinfo=ZONE)


def local(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZONE)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("now", "2026-12-25 10:15"),
        ("7d", "2026-12-18 10:15"),
        ("-7d", "2026-12-18 10:15"),
        ("last 7 days", "2026-12-18 10:15"),
        ("90m", "2026-12-25 08:45"),
        ("1h30m", "2026-12-25 08:45"),
        ("1.5 Hours ago", "2026-12-25 08:45"),
        ("an hour ago", "2026-12-25 09:15"),
        ("a week ago", "2026-12-18 10:15"),
        ("9:30", "2026-12-25 09:30"),
        ("yesterday at 3pm", "2026-12-24 15:00"),
        ("Dec 1 14:30", "2026-12-01 14:30"),
        ("2026-12-01 14:30", "2026-12-01 14:30"),
        ("2026-12-01T14:30:05", "2026-12-01 14:30:05"),
        ("2026-12-01T14:30:00Z", "2026-12-01 09:30"),
        ("2026-12-01 14:30+01:00", "2026-12-01 08:30"),
    ],
)
def test_a_moment_is_the_same_at_either_end_of_a_range(typed, meant):
    assert parse_time(typed, FRIDAY, zone=ZONE) == local(meant)
    assert parse_time(typed, FRIDAY, zone=ZONE, end=True) == local(meant)


@pytest.mark.parametrize(
    ("typed", "start", "end"),
    [
        ("today", "2026-12-25", "2026-12-26"),
        (" Yesterday ", "2026-12-24", "2026-12-25"),
        ("mon", "2026-12-21", "2026-12-22"),
        ("friday", "2026-12-25", "2026-12-26"),
        ("last friday", "2026-12-18", "2026-12-19"),
        ("this week", "2026-12-21", "2026-12-28"),
        ("last week", "2026-12-14", "2026-12-21"),
        ("this month", "2026-12-01", "2027-01-01"),
        ("last month", "2026-11-01", "2026-12-01"),
        ("august", "2026-08-01", "2026-09-01"),
        ("2026-02", "2026-02-01", "2026-03-01"),
        ("2026-11-01", "2026-11-01", "2026-11-02"),
        ("2026/12/1", "2026-12-01", "2026-12-02"),
        ("December 1st, 2026", "2026-12-01", "2026-12-02"),
        ("1 Dec", "2026-12-01", "2026-12-02"),
        ("Dec 31", "2025-12-31", "2026-01-01"),
    ],
)
def test_a_period_is_included_whole(typed, start, end):
    assert parse_time(typed, FRIDAY, zone=ZONE) == local(start)
    assert parse_time(typed, FRIDAY, zone=ZONE, end=True) == local(end)


def test_a_date_that_could_be_read_two_ways_is_not_guessed():
    with pytest.raises(UsageError, match="day or month first"):
        parse_time("01/02/2026", FRIDAY)


@pytest.mark.parametrize(
    "typed", ["", "7", "2026", "soon", "5ms", "2026-02-30", "25:00", "9999999y", "a " * 5000]
)
def test_what_is_no_time_is_refused_with_examples(typed):
    with pytest.raises(UsageError, match="try 2026-12-01"):
        parse_time(typed, FRIDAY)


@pytest.mark.parametrize("text", ["1M", "3 M ago", "1M2d"])
def test_a_capital_m_is_refused_since_it_could_be_minutes_or_months(text):
    with pytest.raises(UsageError, match="minutes or months"):
        parse_time(text, datetime.now(ZONE))
