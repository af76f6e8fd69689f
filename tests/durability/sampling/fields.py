"""Makes up the least value that holds a new field, and has today's code write it."""

import itertools
import json

from msgspec import inspect

from tests.durability.stored import EXAMPLES, STORED, declared, present, unsampled, written_back

_serials = itertools.count(1)


def sample_new_fields():
    """One file a field, so that two changes never meet in one."""
    EXAMPLES.mkdir(exist_ok=True)
    covered = set()
    for field, name in unsampled().items():
        if field in covered:
            continue
        info = inspect.type_info(STORED[name][0])
        value = written_back(name, example(info, field))
        covered.update(present(value, info))
        assert field in covered, f"{field} needs a sample by hand, in later.py."
        path = EXAMPLES / f"{name}.{field}.json"
        path.write_text(json.dumps(value) + "\n")
        print(path)


def example(info, wanted, default=None, within=()):
    """A value of the type that is not `default`, and holds the field `wanted` if it can."""

    def inner(part):
        return example(part, wanted, default, within)

    match info:
        case inspect.StructType():
            return _struct(info, wanted, within)
        case inspect.UnionType():
            options = [part for part in info.types if not isinstance(part, inspect.NoneType)]
            return inner(max(options, key=lambda part: wanted in declared(part, within)))
        case inspect.Metadata():
            return inner(info.type)
        case inspect.DictType():
            return {inner(info.key_type): inner(info.value_type)}
        case inspect.TupleType():
            return [*map(inner, info.item_types)]
        case inspect.CollectionType():
            return [inner(info.item_type)]
        case inspect.LiteralType():
            return max(info.values, key=lambda value: value != default)
        case inspect.BoolType():
            return default is not True
        case inspect.IntType() | inspect.FloatType():
            return 8 if default == 7 else 7
    return f"text-{next(_serials)}"


def _struct(info, wanted, within):
    is_first, within, value = info.cls not in within, (*within, info.cls), {}
    for field in info.fields:
        holds = {f"{info.cls.__name__}.{field.encode_name}", *declared(field.type, within)}
        leads_there = is_first and wanted in holds
        if leads_there or field.required or info.array_like:
            sought = wanted if leads_there else None
            value[field.encode_name] = example(field.type, sought, field.default, within)
            wanted = None if leads_there else wanted
    if info.tag is not None:
        value = {info.tag_field: info.tag, **value}
    return [*value.values()] if info.array_like else value
