"""Numbers, lists and flags as people type them. Each reader raises `ValueError` with the reason."""

import re
import unicodedata
from collections.abc import Callable
from typing import Final

from skilld.catalog.warnings import quoted
from skilld.catalog.yaml_tree import Items, Pairs, Text, Value
from skilld.model import TIERS, Tier

MAX_ENTRIES: Final = 256
MAX_ENTRY_CHARS: Final = 1024

_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_PATH_SIGNS = re.compile(r"/|\.\w+$")
_PROSE_SIGNS = re.compile(r"/ | /| \(|\w[.!?]$|\.[a-z]+ ")
_NOT_PATHS = frozenset({"none", "nothing", "n/a", "no", "yes", "false", "true"})
_NO_LIMIT = frozenset({"unlimited", "inf", ".inf", "infinity"})


def priority(value: Value) -> int:
    match = re.fullmatch(r"\+?([0-9]{1,3})(\.0{1,2})?", _word(value))
    if match is None or int(match[1]) > 100:
        raise ValueError(f"{_shown(value)} is not a whole number from 0 to 100")
    return int(match[1])


def tier(value: Value) -> Tier:
    for known in TIERS:
        if _word(value) == known:
            return known
    raise ValueError(f"{_shown(value)} is not one of {', '.join(TIERS)}")


def flag(value: Value) -> bool:
    word = _word(value)
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"{_shown(value)} is neither true nor false")
    return word in ("true", "yes", "on", "1")


def limit(read: Callable[[str], float], value: Value) -> float | None:
    """An amount, by one of the readers in `skilld.amounts`, or None for no limit."""
    word = _word(value)
    try:
        return None if word in _NO_LIMIT else read(word)
    except ValueError as error:
        raise ValueError(f"{_shown(value)} {error}") from None


def names(value: Value) -> tuple[str, ...]:
    """A list, or one text with commas."""
    if isinstance(value, Text):
        text = value.text.strip()
        inner = text[1:-1] if text[:1] + text[-1:] == "[]" else text
        entries = [entry.strip().removeprefix("- ") for entry in re.split(r"[,;\n\uff0c]", inner)]
    elif isinstance(value, Items) and all(isinstance(item, Text) for item in value.items):
        entries = [item.text for item in value.items if isinstance(item, Text)]
    else:
        raise ValueError("expected a plain list, as in [a, b]")
    distinct = tuple(dict.fromkeys(filter(None, map(_unquoted, entries))))
    if len(distinct) > MAX_ENTRIES or any(len(entry) > MAX_ENTRY_CHARS for entry in distinct):
        raise ValueError(f"over {MAX_ENTRIES} entries, or one over {MAX_ENTRY_CHARS} characters")
    return distinct


def is_path(entry: str) -> bool:
    """A sentence must not become a lock that nothing else shares, nor `none` one that all do."""
    if entry.lower() in _NOT_PATHS or not entry.isprintable():
        return False
    if entry[0] in "[-\u2013\u2014\u2022" or entry.count("{") != entry.count("}"):
        return False
    return " " not in entry or bool(_PATH_SIGNS.search(entry) and not _PROSE_SIGNS.search(entry))


def _word(value: Value) -> str:
    if not isinstance(value, Text):
        raise ValueError(f"expected one value, not {_shown(value)}")
    return _unquoted(unicodedata.normalize("NFKC", value.text)).lower()


def _unquoted(text: str) -> str:
    text = text.strip().strip("\u200b\ufeff")
    return text[1:-1].strip() if len(text) > 1 and {text[0], text[-1]} <= set(_QUOTES) else text


def _shown(value: Value) -> str:
    if isinstance(value, Text):
        return quoted(value.text)
    return "a mapping" if isinstance(value, Pairs) else "a list"
