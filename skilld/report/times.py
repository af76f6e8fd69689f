"""Times as people type them, and days as their clocks count them.

`zone` is the operator's time zone, and `None` the machine's.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from skilld.amounts import MS_PER_UNIT
from skilld.errors import UsageError

_DAY = timedelta(days=1)
_UNITS = {
    # `ms` could as well be months or minutes here.
    **{word: timedelta(milliseconds=ms) for word, ms in MS_PER_UNIT.items() if word != "ms"},
    **dict.fromkeys(("mo", "mos", "month", "months"), 30 * _DAY),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 365 * _DAY),
}
_AMOUNT = r"(\d+(?:\.\d+)?|an? ) ?([a-z]+) ?"
_AGO = re.compile(rf"(?:-|last |past )?((?:{_AMOUNT})+?)(?:ago)?")
_CLOCK = re.compile(r"(.*?) ?\b(\d{1,2}:\d\d(?::\d\d)?(?: ?[ap]m)?|\d{1,2} ?[ap]m)")
_CLOCK_FORMATS = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p", "%I:%M:%S%p")
_DAY_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MONTH_FORMATS = ("%Y-%m", "%b %Y", "%B %Y")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_EXAMPLES = "2026-12-01, '2026-12-01 14:30', 'Dec 1', yesterday, monday, 'this month' or 7d"


def parse_time(
    text: str, now: datetime, *, end: bool = False, zone: tzinfo | None = None
) -> datetime:
    """The moment that `text` names. A day, week or month means its start, or with `end` its end."""
    words = " ".join(text.lower().replace(",", " ").split())
    with suppress(ValueError, OverflowError):
        if words == "now":
            return now
        if (length := _length(words)) is not None:
            if re.search(r"\d ?M(?![A-Za-z])", text):
                raise UsageError(f"`{text}` could be minutes or months; write min or mo for the M")
            return now - length
        today = now.astimezone(zone).date()
        if days := _days(words, today):
            return midnight(days[end], zone)
        moment = _on_the_clock(words, today) or datetime.fromisoformat(text.strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    if re.match(r"\d\d?[/.-]\d\d?\b", words):
        raise UsageError(f"`{text}` could be day or month first; write it as 2026-12-01")
    raise UsageError(f"`{text}` is not a time; try {_EXAMPLES}")


def midnight(day: date, zone: tzinfo | None) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _length(words: str) -> timedelta | None:
    if len(words) > 40 or not (match := _AGO.fullmatch(words)):
        return None
    length = timedelta()
    for amount, word in re.findall(_AMOUNT, match[1]):
        if word == "ago":
            continue
        if word not in _UNITS:
            return None
        length += _UNITS[word] * (1 if amount.startswith("a") else float(amount))
    return length


def _days(words: str, today: date) -> tuple[date, date] | None:
    """The first day of the period that `words` names, and the day after its last."""
    monday, first = today - today.weekday() * _DAY, today.replace(day=1)
    periods = {
        "this week": (monday, monday + 7 * _DAY),
        "last week": (monday - 7 * _DAY, monday),
        "this month": _month(first),
        "last month": _month((first - _DAY).replace(day=1)),
    }
    if words in periods:
        return periods[words]
    if month := _past_date(words, _MONTH_FORMATS, today):
        return _month(month)
    day = _day(words, today)
    return (day, day + _DAY) if day else None


def _month(first: date) -> tuple[date, date]:
    return first, (first + 31 * _DAY).replace(day=1)


def _day(words: str, today: date) -> date | None:
    if words in ("today", "yesterday"):
        return today if words == "today" else today - _DAY
    name = words.removeprefix("last ")
    for number, weekday in enumerate(_WEEKDAYS):
        if name in (weekday, weekday[:3]):
            days_back = (today.weekday() - number) % 7
            return today - (days_back or (0 if name == words else 7)) * _DAY
    return _past_date(re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", words), _DAY_FORMATS, today)


def _past_date(words: str, formats: tuple[str, ...], today: date) -> date | None:
    """The date that `words` names. Without a year, it is the latest that has already come."""
    if day := _parsed(words, formats):
        return day.date()
    for year in (today.year, today.year - 1):
        if (day := _parsed(f"{words} {year}", formats)) and day.date() <= today:
            return day.date()
    return None


def _on_the_clock(words: str, today: date) -> datetime | None:
    if not (match := _CLOCK.fullmatch(words)):
        return None
    day = _day(match[1].removesuffix(" at"), today) if match[1] else today
    clock = _parsed(match[2].replace(" ", ""), _CLOCK_FORMATS)
    return datetime.combine(day, clock.time()) if day and clock else None


def _parsed(words: str, formats: tuple[str, ...]) -> datetime | None:
    for form in formats:
        with suppress(ValueError):
            return datetime.strptime(words, form)
    return None
