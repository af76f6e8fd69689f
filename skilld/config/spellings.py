"""Turns `"$5"`, `"5k"`, `"10m"` and `"daily"` into the values that the settings hold.

It goes by each setting's type, so a new key needs nothing here.
"""

import os
from typing import Any

from msgspec import inspect


def respelled(table: dict[str, Any], schema: type) -> dict[str, Any]:
    """A copy of `table`. An amount that cannot be read becomes the `ValueError` that says why."""
    return dict(_respell(table, inspect.type_info(schema)))


def _respell(value: Any, kind: inspect.Type) -> Any:
    match kind, value:
        case inspect.Metadata(extra={"read": read}), str():
            try:
                return read(value)
            except ValueError as error:
                return error
        case inspect.Metadata(extra={"is_folder": True}), str():
            return os.path.normpath(os.path.expanduser(value))
        case inspect.Metadata(type=inner), _:
            return _respell(value, inner)
        case inspect.UnionType(types=members), _:
            for member in members:
                value = _respell(value, member)
        case inspect.StructType(fields=fields), dict():
            known = (field for field in fields if field.encode_name in value)
            return value | {f.encode_name: _respell(value[f.encode_name], f.type) for f in known}
        case inspect.DictType(value_type=inner), dict():
            return {name: _respell(item, inner) for name, item in value.items()}
        case inspect.CollectionType(item_type=inner), list():
            return [_respell(item, inner) for item in value]
    return value
