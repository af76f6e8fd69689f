"""Where each value of a run's policy came from. The values themselves are the kernel's."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct, structs

from skilld.catalog.skill import Skill, parse_skill, read_bytes
from skilld.config import Config, Heading, fitting_keys, ignored_by
from skilld.kernel.amounts import limits_of
from skilld.kernel.run import Run
from skilld.model import NANO_PER_USD, Budget, Manifest

DEFAULT = "default"
MANIFEST = "manifest"
LIMITS = Budget.__struct_fields__


class Claim(NamedTuple):
    source: str
    value: Any


class Overruled(Struct):
    value: Any
    source: str
    # The table whose `ignore` set it aside.
    ignored_by: str | None = None


class Value(Struct):
    value: Any
    source: str
    overrules: list[Overruled]


def values_of(
    run: Run, manifest: Manifest, skill: Skill | None, config: Config
) -> dict[str, Value]:
    """`manifest` is what `run` was admitted with, and `skill` its file, if it has one."""
    tables = config.skill_tables(run.name, skill.table_aliases if skill else (), run.profile)
    written = parse_skill(skill.path, read_bytes(skill.path)).manifest if skill else Manifest()
    ignored = ignored_by(list(tables.values()))
    ignorer = next((heading(h) for h, table in reversed(tables.items()) if table.ignore), None)
    own = [(heading(parts), table) for parts, table in reversed(tables.items())]
    others = list(_other_tables(run, config))
    values = {}
    for key, value in _in_force(run, manifest).items():
        is_ignored = ("budget" if key in LIMITS else key) in ignored
        said = _claims(key, [(MANIFEST, written)])
        claims = _claims(key, own) + ([] if is_ignored else said) + _claims(key, others)
        if key == "priority":
            claims += _ceilings(run, config, claims)
        source = _source(key, value, claims)
        overrules = [Overruled(c.value, c.source) for c in claims if c.source != source]
        if is_ignored:
            overrules += (Overruled(claim.value, MANIFEST, ignorer) for claim in said)
        values[key] = Value(value, source, overrules)
    return values


def heading(parts: Heading) -> str:
    """A table's name as it is written in the file."""
    keys = (p if re.fullmatch(r"[\w-]+", p, re.ASCII) else json.dumps(p) for p in parts)
    return f"[{'.'.join(keys)}]"


def _in_force(run: Run, manifest: Manifest) -> dict[str, Any]:
    limits = run.limits
    wall_ms, cost = limits.get("wall_ms"), limits.get("cost_nano_usd")
    return {
        "priority": run.priority,
        "tier": run.tier,
        "max_tokens": limits.get("tokens"),
        "max_billed_tokens": limits.get("billed_tokens"),
        "max_cost_usd": cost and cost / NANO_PER_USD,
        "max_tool_calls": limits.get("tool_calls"),
        "max_model_calls": limits.get("model_calls"),
        "max_wall_seconds": wall_ms and wall_ms / 1000,
        "on_budget": "hold" if run.hold_ms else "stop",
        "hold_seconds": run.hold_ms / 1000 if run.hold_ms else None,
        "writes_to": run.wants,
        "depends_on": run.depends_on,
        "transports": manifest.transports,
    }


def _other_tables(run: Run, config: Config) -> Iterator[tuple[str, Struct]]:
    """Strongest first."""
    if run.tier is not None and run.tier in config.tiers:
        yield heading(("tiers", run.tier)), config.tiers[run.tier]
    for key in reversed(fitting_keys(config.jobs, run.job)) if run.job else ():
        yield heading(("jobs", key)), config.jobs[key]
    if run.origin in config.origins:
        yield heading(("origins", run.origin)), config.origins[run.origin]


def _claims(key: str, tables: list[tuple[str, Any]]) -> list[Claim]:
    claims = []
    for source, table in tables:
        value = getattr(table.budget if key in LIMITS else table, key, None)
        # A manifest cannot tell an empty list from none.
        if value is not None and (value != () or source != MANIFEST):
            claims.append(Claim(source, value))
    return claims


def _ceilings(run: Run, config: Config, claims: list[Claim]) -> list[Claim]:
    """The `max_priority` that the run has come up against, if any."""
    tables = {
        ("origins", run.origin): config.origins.get(run.origin),
        ("profiles", run.profile): config.profiles.get(run.profile),
    }
    if claims and claims[0].value == run.priority:
        return []
    return [
        Claim(f"{heading(parts)} max_priority", table.max_priority)
        for parts, table in tables.items()
        if table is not None and table.max_priority == run.priority
    ][:1]


def _source(key: str, value: Any, claims: list[Claim]) -> str:
    if key in LIMITS:
        # The lowest of a skill's, a job's and an origin's holds, in the kernel's whole units.
        def units(limit: Any) -> object:
            return limits_of(structs.replace(Budget(), **{key: limit}))

        return next((c.source for c in claims if units(c.value) == units(value)), DEFAULT)
    if not claims or value is None or (key == "on_budget" and claims[0].value != value):
        return DEFAULT
    return claims[-1 if claims[-1].source.endswith("max_priority") else 0].source
