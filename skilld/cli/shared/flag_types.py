"""The types of flags that take a number, for argparse."""

import argparse
import re
from collections.abc import Callable
from typing import Final, TypeVar

from skilld import amounts

MAX_COUNT: Final = 10**12
MAX_AMOUNT: Final = 10**6

_Number = TypeVar("_Number", int, float)
# A file may have been written in any country, but in a flag `1,500` is fifteen hundred.
_THOUSANDS: Final = re.compile(r"^(\D*[1-9]\d{0,2}),(\d{3}\D*)$")


def parse_whole(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def parse_count(text: str) -> int:
    return _parse(text, amounts.count, MAX_COUNT)


def parse_seconds(text: str) -> float:
    return float(_parse(text, amounts.seconds, MAX_AMOUNT))


def parse_delay(text: str) -> float:
    """A time that may also be none at all."""
    return 0.0 if re.fullmatch(r"0+(\.0+)?s?", text.strip()) else parse_seconds(text)


def parse_dollars(text: str) -> float:
    return float(_parse(text, amounts.dollars, MAX_AMOUNT))


def parse_priority(text: str) -> int:
    # A sign is refused, since `+10` would mean "10 more" to some and "less urgent" to others.
    if not re.fullmatch(r"[0-9]{1,3}", text.strip()) or int(text) > 100:
        raise argparse.ArgumentTypeError(f"{text!r} is not a priority from 0 to 100")
    return int(text)


def _parse(text: str, read: Callable[[str], _Number], limit: int) -> _Number:
    try:
        value = read(_THOUSANDS.sub(r"\1\2", text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} {error}") from None
    if not 0 < value <= limit:
        raise argparse.ArgumentTypeError(f"{text!r} must be more than 0 and at most {limit:,}")
    return value
