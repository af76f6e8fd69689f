"""What `skilld skills` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, structs

from skilld import figures, tables
from skilld.catalog import for_commands
from skilld.catalog.catalog import Catalog
from skilld.catalog.roots import Owner
from skilld.catalog.skill import Skill
from skilld.model import DEFAULT_PRIORITY, DEFAULT_TIER, Budget, Manifest

_ALWAYS_GIVEN = ("max_tokens", "max_tool_calls", "max_wall_seconds")


class Row(Struct):
    skill: Skill
    profiles: list[str]
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        skill, manifest = self.skill, self.skill.manifest
        limits = structs.asdict(manifest.budget).items()
        return {
            "name": skill.name,
            "path": skill.path,
            "description": skill.description,
            "priority": DEFAULT_PRIORITY if manifest.priority is None else manifest.priority,
            "tier": manifest.tier or DEFAULT_TIER,
            "budget": {k: v for k, v in limits if v is not None or k in _ALWAYS_GIVEN},
            "depends_on": manifest.depends_on,
            "writes_to": manifest.writes_to,
            "warnings": self.warnings,
            "transports": manifest.transports,
            "tags": skill.tags,
            "manual_only": skill.manual_only,
            "body_tokens_estimate": skill.body_tokens,
            "profiles": self.profiles,
        }


def rows(catalogs: Mapping[Owner, Catalog]) -> list[Row]:
    """One for each file, and for each policy that profiles give it, in order of name."""
    found: dict[tuple[str, Manifest], Row] = {}
    for (_, profile), catalog in catalogs.items():
        for skill in catalog.skills:
            row = found.setdefault((skill.real_path, skill.manifest), Row(skill, [], []))
            row.profiles += [profile] if profile and profile not in row.profiles else []
            row.warnings = list(dict.fromkeys(row.warnings + for_commands.warnings(catalog, skill)))
    return sorted(found.values(), key=lambda row: (row.skill.name.lower(), row.skill.path))


def left_out(catalogs: Mapping[Owner, Catalog]) -> list[str]:
    return [
        f"{entry.path}: left out{profile and f' of {profile}'}: {entry.reason}"
        for (_, profile), catalog in catalogs.items()
        for entry in catalog.left_out
    ]


def table(listed: Sequence[Row]) -> list[str]:
    """A column that would be empty throughout is left out."""
    cells = [_cells(row) for row in listed]
    titles = [title for title in cells[0] if any(row[title] for row in cells)]
    return tables.table(titles, [[row[title] or "-" for title in titles] for row in cells])


def _cells(row: Row) -> dict[str, str]:
    fields = row.as_json()
    return {
        "SKILL": row.skill.name,
        "PRIORITY": str(fields["priority"]),
        "TIER": fields["tier"],
        "PROFILES": ", ".join(row.profiles),
        "BUDGET": budget_text(row.skill.manifest.budget),
        "DEPENDS ON": ", ".join(fields["depends_on"]),
        "WRITES TO": ", ".join(fields["writes_to"]),
    }


def budget_text(budget: Budget) -> str:
    limits = structs.asdict(budget).items()
    return ", ".join(_limit(key, limit) for key, limit in limits if limit is not None)


def _limit(key: str, limit: float) -> str:
    if key == "max_cost_usd":
        return figures.dollars(limit, exact=True)
    if key == "max_wall_seconds":
        return figures.duration(limit * 1000, exact=True)
    return f"{limit:,} {key.removeprefix('max_').replace('_', ' ')}"
