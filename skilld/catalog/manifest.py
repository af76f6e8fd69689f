"""Reads a skill's policy from wherever in its frontmatter the author put it."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import Any, Final

from skilld import amounts
from skilld.catalog import values
from skilld.catalog.warnings import LineWarning, quoted
from skilld.catalog.yaml_tree import Items, Pairs, Text, Value
from skilld.model import TIERS, UNLIMITED, Budget, Manifest

# Other tools rank from 1, so a low priority that stands alone may mean the opposite.
_RANKS: Final = range(1, 11)
_MAX_KEY_CHARS = 60

_LIMITS: Final[dict[str, Callable[[Value], Any]]] = {
    "max_tokens": partial(values.limit, amounts.count),
    "max_tool_calls": partial(values.limit, amounts.count),
    "max_wall_seconds": partial(values.limit, amounts.seconds),
    "max_model_calls": partial(values.limit, amounts.count),
    "max_cost_usd": partial(values.limit, amounts.dollars),
    "max_billed_tokens": partial(values.limit, amounts.count),
}
_FIELDS: Final[dict[str, Callable[[Value], Any]]] = {
    "priority": values.priority,
    "tier": values.tier,
    "writes_to": values.names,
    "depends_on": values.names,
    "transports": lambda value: tuple(name.lower() for name in values.names(value)),
}
_READERS = _FIELDS | _LIMITS
_KEYS = (*_FIELDS, "budget")

_SWALLOWED = re.compile(
    r'\b(priority"?: ?"?\d+|(max_tokens|writes_to|depends_on)"?:'
    rf'|tier"?: ?"?({"|".join(TIERS)}))'
)

Entries = list[tuple[Text, Value]]


def read_manifest(fields: Pairs, warnings: list[LineWarning]) -> Manifest:
    """Field by field, `metadata.skilld` beats the top level, which beats `metadata`."""
    _note_swallowed(fields, warnings)
    declared: dict[str, list[Value]] = {}
    at_top_level: set[str] = set()
    for entries, ours in _places(fields, warnings):
        here: dict[str, list[Value]] = {}
        for field, value in _declarations(entries, ours, warnings):
            here.setdefault(field, []).append(value)
        if entries is fields.pairs:
            at_top_level = here.keys() - declared.keys()
        declared = here | declared
    read = {field: _read(field, found, warnings) for field, found in declared.items()}
    read = {field: value for field, value in read.items() if value is not None}
    if "writes_to" in read:
        read["writes_to"] = _paths(read["writes_to"], declared["writes_to"][0].line, warnings)
        if "writes_to" in at_top_level:
            read["advisory"] = tuple(filter(_is_bare_folder, read["writes_to"]))
    limits = {field: read.pop(field) for field in _LIMITS if field in read}
    if read.get("priority") in _RANKS and "tier" not in read and not limits:
        message = f"priority {read['priority']} is very low: the scale is 0 to 100, highest first"
        warnings.append(LineWarning(declared["priority"][0].line, "field", message))
    return Manifest(budget=Budget(**limits) if limits else UNLIMITED, **read)


def _note_swallowed(fields: Pairs, warnings: list[LineWarning]) -> None:
    """Valid YAML can hide a field: indented under a block of text, or with no space after `:`."""
    for key in ("description", "metadata"):
        value = fields.get(key)
        if isinstance(value, Text) and (field := _SWALLOWED.search(value.text)):
            message = f"{quoted(field[0])} is part of the text of {key}, and is ignored"
            warnings.append(LineWarning(value.line, "field", message))


def _places(fields: Pairs, warnings: list[LineWarning]) -> list[tuple[Entries, bool]]:
    """Strongest first, each with whether every key in it is meant for skilld."""
    metadata = [pair for key, value in fields.pairs for pair in _under("metadata", key, value)]
    ours: Entries = []
    for key, value in [*metadata, *fields.pairs]:
        ours += _under("skilld", key, value)
        if _spelling(key.text) == "skilld" and not isinstance(value, Pairs):
            warnings.append(LineWarning(key.line, "field", "skilld: expected keys under it"))
    return [(ours, True), (fields.pairs, False), (metadata, False)]


def _under(parent: str, key: Text, value: Value) -> Entries:
    """The entries below `parent`, whether nested or written as `parent.key`."""
    head, dot, rest = key.text.partition(".")
    if _spelling(head) != parent:
        return []
    if dot:
        return [(Text(key.line, rest), value)]
    return value.pairs if isinstance(value, Pairs) else []


def _declarations(
    entries: Entries, ours: bool, warnings: list[LineWarning]
) -> Iterator[tuple[str, Value]]:
    for key, value in _without_split_numbers(entries, warnings):
        field = _known(key.text.partition(".")[0], _KEYS)
        if field == "budget":
            yield from _limits(key, value, warnings)
        elif field and "." not in key.text:
            yield field, value
        elif limit := _known(key.text, tuple(_LIMITS)):
            warnings.append(
                LineWarning(key.line, "field", f"{limit} is ignored: indent it under `budget:`")
            )
        elif ours or _nearest(key.text, _KEYS):
            _warn_unknown(key, _KEYS, warnings)


def _limits(key: Text, value: Value, warnings: list[LineWarning]) -> Iterator[tuple[str, Value]]:
    if "." not in key.text and not isinstance(value, Pairs) and not _is_empty(value):
        message = "budget: expected limits under it, such as `max_tokens: 8000`; no limit applies"
        warnings.append(LineWarning(key.line, "field", message))
    for name, limit in _without_split_numbers(_under("budget", key, value), warnings):
        if field := _known(name.text, tuple(_LIMITS)):
            yield field, limit
        else:
            _warn_unknown(name, tuple(_LIMITS), warnings)


def _without_split_numbers(entries: Entries, warnings: list[LineWarning]) -> Entries:
    """`{max_tokens: 8,000}` is 8 and a key `000`, and must never become a limit of 8."""
    kept: Entries = []
    previous = None
    for key, value in entries:
        if not (key.text[:1].isdigit() and _is_empty(value)):
            kept.append((key, value))
            previous = key
        elif previous is not None and previous.line == key.line:
            kept.pop()
            message = f"{quoted(previous.text)} is ignored: inside braces a comma ends the number"
            warnings.append(LineWarning(key.line, "field", message))
            previous = None
    return kept


def _read(field: str, found: list[Value], warnings: list[LineWarning]) -> Any:
    try:
        readings = {None if _is_empty(value) else _READERS[field](value) for value in found}
        if len(readings) > 1:
            raise ValueError(f"line {found[0].line} gives another value")
    except ValueError as error:
        outcome = "no limit applies" if field in _LIMITS else "the default applies"
        warnings.append(LineWarning(found[-1].line, "field", f"{field}: {error}; {outcome}"))
        return None
    return readings.pop()


def _paths(entries: tuple[str, ...], line: int, warnings: list[LineWarning]) -> tuple[str, ...]:
    for entry in entries:
        if not values.is_path(entry):
            message = f"writes_to: {quoted(entry)} reads as no path; end a folder's name with /"
            warnings.append(LineWarning(line, "field", message))
        elif sign := next((sign for sign in "\\$" if sign in entry), None):
            message = f"writes_to: the {sign} in {quoted(entry)} is taken as it stands"
            warnings.append(LineWarning(line, "field", message))
    return tuple(filter(values.is_path, entries))


def _is_bare_folder(path: str) -> bool:
    """Such as `people/`, which in another tool's library is a folder of that tool's own store."""
    return path.endswith("/") and not path.startswith(("/", "~", "./", "../"))


def _warn_unknown(key: Text, known: tuple[str, ...], warnings: list[LineWarning]) -> None:
    nearest = _nearest(key.text, known)
    hint = f"did you mean {nearest}?" if nearest else f"the keys are {', '.join(known)}"
    warnings.append(LineWarning(key.line, "field", f"unknown key {quoted(key.text)}; {hint}"))


def _is_empty(value: Value) -> bool:
    return not value.items if isinstance(value, Items) else value == Text(value.line, "", True)


def _known(key: str, known: tuple[str, ...]) -> str | None:
    return _spellings(known).get(_spelling(key))


def _nearest(key: str, known: tuple[str, ...]) -> str | None:
    return _nearest_spelling(_spelling(key), known)


@lru_cache(maxsize=1024)
def _nearest_spelling(spelling: str, known: tuple[str, ...]) -> str | None:
    close = get_close_matches(spelling, _spellings(known), n=1, cutoff=0.82)
    return _spellings(known)[close[0]] if close else None


@lru_cache
def _spellings(known: tuple[str, ...]) -> dict[str, str]:
    return {_spelling(key): key for key in known}


def _spelling(key: str) -> str:
    """`depends_on`, `depends-on` and `dependsOn` are one key."""
    return re.sub(r"[\W_]", "", key[:_MAX_KEY_CHARS]).lower()
