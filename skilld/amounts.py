"""Counts, dollars and durations as people type them, in flags, manifests and `skilld.toml`.

A reader raises `ValueError` with the rest of a sentence, such as "is not a sum". The caller
supplies the subject, since only it knows whether the text is safe to quote.
"""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Final

MAX_COUNT: Final = 10**15
MAX_AMOUNT: Final = 10**9
MAX_CHARS: Final = 40

MS_PER_UNIT: Final = {
    word: ms
    for words, ms in {
        "ms": 1,
        "s sec secs second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h hr hrs hour hours": 3_600_000,
        "d day days": 86_400_000,
        "w wk wks week weeks": 604_800_000,
    }.items()
    for word in words.split()
}

_NUMBER = re.compile(r"\+?([0-9.][0-9.,_' ]*(?:e[+-]?[0-9]{1,2})?) ?([a-z$ ]*)")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,_' ])[0-9]{3}(\1[0-9]{3})*(\.[0-9]+)?")
_DECIMAL = re.compile(r"([0-9]+(_[0-9]+)*([.,][0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?")
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")


def count(text: str) -> int:
    word = re.sub(r" ?(tokens?|calls?)$", "", _tidy(text))
    wanted = "a whole number like 5000, 5k or 1.5M"
    # Before a unit, as in 1.250M, a point can only be a decimal one.
    doubtful = "." if word[-1:].isdigit() else ""
    number = _quantity(word, {"": 1, "k": 1000, "m": 10**6}, doubtful, wanted)
    if number != int(number):
        raise ValueError(f"is not {wanted}")
    return int(_within(number, MAX_COUNT))


def seconds(text: str) -> float:
    ms = _quantity(_tidy(text), {"": 1000, **MS_PER_UNIT}, ",", "a time like 90, 90s, 5m or 1h")
    return _within(ms / 1000, MAX_AMOUNT)


def dollars(text: str) -> float:
    word = _tidy(text).removeprefix("+").removeprefix("$").lstrip()
    usd = _quantity(word, {"": 1, "$": 1, "usd": 1}, ",", "a sum like 2 or $0.50")
    return _within(usd, MAX_AMOUNT)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("\u2019", "'")


def _quantity(word: str, units: Mapping[str, int], doubtful: str, wanted: str) -> Decimal:
    """`doubtful` is the separator that, before three digits, could mean either thing."""
    match = _NUMBER.fullmatch(word) if len(word) <= MAX_CHARS else None
    if match is None or match[2] not in units:
        raise ValueError(f"is not {wanted}")
    digits = match[1].strip()
    if (either := _THOUSANDS_OR_FRACTION.fullmatch(digits)) and either[1] == doubtful:
        raise ValueError("could be thousands or a fraction; drop the separator")
    if _GROUPED.fullmatch(digits):
        digits = re.sub(r"[,_' ]", "", digits)
    elif not _DECIMAL.fullmatch(digits):
        raise ValueError(f"is not {wanted}")
    return Decimal(digits.replace(",", ".")) * units[match[2]]


def _within(number: Decimal, limit: int) -> float:
    if number > limit:
        raise ValueError(f"is over {limit:,}")
    return int(number) if number == int(number) else float(number)
