"""Says, in the file's own terms, why a TOML table does not fit a `Struct`.

It works from the type annotations alone, so a new setting needs nothing here. msgspec's own
message would stop at the first fault, leave out the table's name and quote the value.
"""

import json
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any, Final

import msgspec
from msgspec import inspect

MAX_FAULTS: Final = 10
MAX_KEY_CHARS: Final = 80

_GIVEN = {
    bool: "true or false",
    int: "a whole number",
    float: "a number with a decimal point",
    str: "text",
    list: "a list",
    dict: "a table",
}


def faults(table: dict[str, Any], schema: type[msgspec.Struct]) -> list[str]:
    """At least one sentence, for a table that `msgspec.convert` refused."""
    top = inspect.type_info(schema)
    assert isinstance(top, inspect.StructType)
    found = list(islice(_Checker(top).check(table, top, ""), MAX_FAULTS))
    return found or ["a value is not valid"]


class _Checker:
    def __init__(self, top: inspect.StructType) -> None:
        self._top = top

    def check(self, value: Any, kind: inspect.Type, key: str) -> Iterator[str]:
        if isinstance(value, ValueError):
            yield f"{key} {value}"
            return
        options = _options(kind)
        for option in options:
            if isinstance(value, dict) and isinstance(option, inspect.StructType):
                yield from self._check_struct(value, option, key)
            elif isinstance(value, dict) and isinstance(option, inspect.DictType):
                yield from self._check_dict(value, option, key)
            elif isinstance(value, list) and isinstance(option, inspect.CollectionType):
                for number, item in enumerate(value, 1):
                    yield from self.check(item, option.item_type, f"{key}[{number}]")
            elif not _fits(value, option):
                continue
            return
        wanted = " or ".join(_wanted(option, key) for option in options)
        yield f"{key} must be {wanted}{_advice(value, options[0])}"

    def _check_struct(
        self, table: dict[str, Any], kind: inspect.StructType, key: str
    ) -> Iterator[str]:
        fields = {field.encode_name: field for field in kind.fields}
        found: list[str] = []
        for name, value in table.items():
            if name in fields:
                found += islice(self.check(value, fields[name].type, _join(key, name)), MAX_FAULTS)
            else:
                found.append(f"unknown key {_join(key, name)}; {self._place_for(name, kind)}")
            if len(found) >= MAX_FAULTS:
                break
        missing = [name for name, field in fields.items() if field.required and name not in table]
        found += [f"{_join(key, name)} is missing" for name in missing]
        yield from found or _own_complaint(table, kind, key)

    def _check_dict(self, table: dict[str, Any], kind: inspect.DictType, key: str) -> Iterator[str]:
        for name, value in table.items():
            if isinstance(kind.key_type, inspect.LiteralType) and not _fits(name, kind.key_type):
                yield f"unknown key {_join(key, name)}; {_nearest(name, kind.key_type.values)}"
            elif dotted := _split_at_dot(name, value):
                yield f"a name with a dot needs quotes, as in [{_join(key, dotted)}]"
            else:
                yield from self.check(value, kind.value_type, _join(key, name))

    def _place_for(self, name: str, kind: inspect.StructType) -> str:
        for field in kind.fields:
            if any(name in _names(option) for option in _options(field.type)):
                return f"did you mean {field.encode_name}.{name}?"
        if name in _names(self._top):
            return "it belongs at the top of the file, before the first [table]"
        return _nearest(name, _names(kind))


def _split_at_dot(name: str, value: Any) -> str | None:
    """The name that TOML split, as `gpt-4.1` into `gpt-4` and `1`. No key starts with a digit."""
    inner = value.items() if isinstance(value, dict) else ()
    tails = (tail for tail, table in inner if tail[:1].isdigit() and isinstance(table, dict))
    return next((f"{name}.{tail}" for tail in tails), None)


def _own_complaint(table: dict[str, Any], kind: inspect.StructType, key: str) -> list[str]:
    """What the struct's `__post_init__` objects to, once every field fits."""
    try:
        msgspec.convert(table, kind.cls)
    except msgspec.ValidationError as error:
        complaint = re.sub(r"\S+://\S+", "the URL", str(error))
        return [f"{key}: {complaint}" if key else complaint]
    return []


def _options(kind: inspect.Type) -> list[inspect.Type]:
    """The types that a value may have, less `None`, since TOML has no null."""
    if isinstance(kind, inspect.Metadata):
        return _options(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [option for member in kind.types for option in _options(member)]
    return [] if isinstance(kind, inspect.NoneType) else [kind]


def _names(kind: inspect.Type) -> list[str]:
    return [f.encode_name for f in kind.fields] if isinstance(kind, inspect.StructType) else []


def _fits(value: Any, kind: inspect.Type) -> bool:
    match kind:
        case inspect.LiteralType():
            return value in kind.values
        case inspect.BoolType():
            return isinstance(value, bool)
        case inspect.IntType() | inspect.FloatType():
            types = (int,) if isinstance(kind, inspect.IntType) else (int, float)
            return type(value) in types and _in_range(value, kind)
        case inspect.StrType():
            return (
                isinstance(value, str)
                and (kind.min_length or 0) <= len(value) <= (kind.max_length or len(value))
                and re.search(kind.pattern or "", value) is not None
            )
        case _:
            return not isinstance(
                kind, inspect.StructType | inspect.DictType | inspect.CollectionType
            )


def _in_range(number: float, kind: inspect.IntType | inspect.FloatType) -> bool:
    return (
        (kind.ge is None or number >= kind.ge)
        and (kind.gt is None or number > kind.gt)
        and (kind.le is None or number <= kind.le)
        and (kind.lt is None or number < kind.lt)
    )


def _wanted(kind: inspect.Type, key: str) -> str:
    match kind:
        case inspect.LiteralType():
            return "one of " + ", ".join(json.dumps(choice) for choice in kind.values)
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            bounds = {"from": kind.ge, "above": kind.gt, "to": kind.le, "below": kind.lt}
            limits = [f"{word} {bound:,}" for word, bound in bounds.items() if bound is not None]
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return " ".join([noun, *limits])
        case inspect.StrType(pattern=str(pattern)):
            return f"text that matches {pattern}"
        case inspect.StrType(max_length=int(longest)):
            return f"text of {kind.min_length or 0} to {longest} characters"
        case inspect.StrType():
            return "text"
        case inspect.CollectionType(item_type=inspect.StructType()):
            return f"a list of tables, each headed [[{key}]]"
        case inspect.CollectionType():
            return 'a list, as in ["a", "b"]'
        case _:
            return "a table" + (f" of {', '.join(_names(kind))}" if _names(kind) else "")


def _advice(value: Any, kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType) and isinstance(value, str):
        close = get_close_matches(value[:MAX_KEY_CHARS].lower(), map(str, kind.values), n=1)
        return f'; did you mean "{close[0]}"?' if close else ""
    right_type = {inspect.IntType: (int,), inspect.FloatType: (int, float), inspect.StrType: (str,)}
    if type(value) in right_type.get(type(kind), ()):
        return ""
    return f", not {_GIVEN.get(type(value), 'a date or time')}"


def _nearest(name: str, valid: Iterable[object]) -> str:
    names = [str(choice) for choice in valid]
    close = get_close_matches(name[:MAX_KEY_CHARS].lower(), names, n=1)
    return f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(names)}"


def _join(key: str, name: str) -> str:
    name = name[:MAX_KEY_CHARS]
    part = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name, ensure_ascii=False)
    return f"{key}.{part}" if key else part
