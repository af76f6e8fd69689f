"""The stored formats that have a type, and which of their fields the samples hold."""

import json

import msgspec
from msgspec import inspect

from skilld.catalog.audit.baseline import _Baseline
from skilld.daemon.fleet.messages import Part
from skilld.daemon.store import Entry
from skilld.model import Record
from skilld.pricing.table import Table
from skilld.protocol import Backfill
from skilld.protocol.turns import End
from tests.durability.samples import FORMATS, journal_entries


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def whole(path):
    return [json.loads(path.read_text())]


def fleet_parts(path):
    keys = json.loads(path.read_text())["keys"]
    (pools,) = (content["hash"] for key, content in keys.items() if key.endswith(":pools"))
    unpacked = (msgspec.msgpack.decode(bytes.fromhex(pool)) for pool in pools.values())
    return [part for pool in unpacked for part in pool.values()]


EXAMPLES = FORMATS / "fields"
STORED = {
    "journal": (Entry, "journal.jsonl", journal_entries),
    "ledger": (Record, "accounting.jsonl", lines_of),
    "spool": (Backfill, "spool/*.jsonl", lines_of),
    "spooled-turn": (End, "spool/*.turn", lines_of),
    "prices": (Table, "prices-*.json", whole),
    "baseline": (_Baseline, "baseline.json", whole),
    "redis": (Part, "redis.json", fleet_parts),
}


def samples_of(name):
    _, pattern, read = STORED[name]
    values = [value for path in sorted(FORMATS.glob(f"*/{pattern}")) for value in read(path)]
    assert values
    return values + [json.loads(path.read_text()) for path in EXAMPLES.glob(f"{name}.*.json")]


def unsampled():
    """The fields that no sample has, each with a format that stores it."""
    stored, sampled = {}, set()
    for name, (kind, *_) in STORED.items():
        info = inspect.type_info(kind)
        stored |= dict.fromkeys(declared(info), name)
        sampled |= {field for value in samples_of(name) for field in present(value, info)}
    return {field: stored[field] for field in sorted(stored.keys() - sampled)}


def written_back(name, value):
    kind, *_ = STORED[name]
    return json.loads(msgspec.json.encode(msgspec.json.decode(json.dumps(value), type=kind)))


def declared(info, within=()):
    """Such as `Run.stop`, for each struct that the type can hold."""
    if isinstance(info, inspect.StructType):
        if info.cls in within:
            return set()
        own = {f"{info.cls.__name__}.{field.encode_name}" for field in info.fields}
        return own.union(*(declared(field.type, (*within, info.cls)) for field in info.fields))
    inner = [getattr(info, name, None) for name in ("type", "item_type", "value_type")]
    inner += [*getattr(info, "types", ()), *getattr(info, "item_types", ())]
    return set().union(*(declared(each, within) for each in inner if each))


def present(value, info):
    """Those of the type's fields that the JSON value has."""
    match info, value:
        case inspect.StructType(tag=str()), dict() if value.get(info.tag_field) != info.tag:
            return
        case inspect.StructType(), dict() | list():
            names = [field.encode_name for field in info.fields]
            given = value if isinstance(value, dict) else dict(zip(names, value, strict=False))
            for field in info.fields:
                if field.encode_name in given:
                    yield f"{info.cls.__name__}.{field.encode_name}"
                    yield from present(given[field.encode_name], field.type)
        case inspect.UnionType(), _:
            for option in info.types:
                yield from present(value, option)
        case inspect.DictType(), dict():
            for item in value.values():
                yield from present(item, info.value_type)
        case inspect.TupleType(), list():
            for item, item_type in zip(value, info.item_types, strict=False):
                yield from present(item, item_type)
        case inspect.CollectionType(), list():
            for item in value:
                yield from present(item, info.item_type)
