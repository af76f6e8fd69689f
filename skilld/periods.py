"""A cap's `per`: a word of the calendar, or the length of a rolling window."""

from functools import lru_cache
from typing import Final

from skilld import amounts

CALENDAR: Final = ("hour", "day", "week", "month")
# A rolling window is kept in this many buckets, so spend may count a twentieth too long.
BUCKETS: Final = 20
MAX_DAYS: Final = 31

_ADVERBS: Final = dict(zip(("hourly", "daily", "weekly", "monthly"), CALENDAR, strict=True))


def read(text: str) -> str:
    """`per` as it is kept and shown. Raises `ValueError`, whose message follows the value."""
    word = text.strip().lower()
    word = _ADVERBS.get(word, word)
    rolling_ms(word)
    return word


@lru_cache(256)
def rolling_ms(per: str) -> int | None:
    if per in CALENDAR:
        return None
    try:
        seconds = amounts.seconds(per) if per[-1:].isalpha() else 0
    except ValueError:
        seconds = 0
    if not 1 <= seconds <= MAX_DAYS * 86_400:
        raise ValueError(
            f"is not hour, day, week or month, nor a time from 1s to {MAX_DAYS}d, such as 5h"
        )
    return round(seconds * 1000)


def spelled(per: str) -> str:
    """The current window, to end a sentence with."""
    if per not in CALENDAR:
        return f"in the last {per}"
    return "today" if per == "day" else f"this {per}"
