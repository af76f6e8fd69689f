"""What differs between two configurations, key by key."""

import hashlib
import json
from collections.abc import Iterator
from typing import Final

import msgspec

from skilld.config import Config

_ARRAYS_OF_TABLES: Final = ("caps", "quota_reserves", "provider_limits")
_SECRETS: Final = ("fleet.url", "notify.urls", "notify.command")


def changes(old: Config, new: Config) -> list[str]:
    """A line for each key, such as `caps.daily.max_cost_usd: 5.0 -> 2.0`."""
    before, after = (dict(_leaves(msgspec.to_builtins(config), "")) for config in (old, new))
    return [
        f"{key}: changed"
        if key in _SECRETS
        else f"{key}: {before.get(key, 'unset')} -> {after.get(key, 'unset')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def digest(config: Config) -> str:
    """Tells two configurations apart without showing either."""
    return hashlib.sha256(msgspec.json.encode(config)).hexdigest()


def _leaves(value: object, key: str) -> Iterator[tuple[str, str]]:
    if key in _ARRAYS_OF_TABLES and isinstance(value, tuple | list):
        value = {table.pop("name", number): table for number, table in enumerate(value, 1)}
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}".removeprefix("."))
    elif value is not None:
        yield key, json.dumps(value, ensure_ascii=False)
