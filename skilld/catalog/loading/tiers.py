"""What a skill's tier alone says of its place in a prompt."""

from typing import Final, NamedTuple

from skilld.catalog.catalog import Catalog
from skilld.catalog.loading.results import Load, Reason
from skilld.catalog.skill import Skill
from skilld.catalog.tools import has_engineering_tools, tool_kind
from skilld.model import DEFAULT_PRIORITY, DEFAULT_TIER, Tier

# These limit what loads unasked. Only a budget that the operator sets turns a request away.
DEFAULT_BUDGETS: Final[dict[Tier, int]] = {"meta": 4000, "platform": 2000, "engineering": 4000}


class Setting(NamedTuple):
    """Where a conversation takes place. `None` is something that the host did not report."""

    transport: str | None = None
    tool_kinds: frozenset[str] | None = None


def tier_of(skill: Skill) -> Tier:
    return skill.manifest.tier or DEFAULT_TIER


def priority_of(skill: Skill) -> int:
    return DEFAULT_PRIORITY if skill.manifest.priority is None else skill.manifest.priority


def is_explicit_only(skill: Skill) -> bool:
    return skill.manual_only or tier_of(skill) == "creative"


def missing_tools(catalog: Catalog, skill: Skill, setting: Setting) -> list[str]:
    if setting.tool_kinds is None or not skill.manifest.depends_on:
        return []
    needed = catalog.required_tools(skill)
    return [name for name in needed if tool_kind(name) not in setting.tool_kinds]


def wish(catalog: Catalog, skill: Skill, setting: Setting) -> tuple[Load, Reason]:
    """The skill's load if every budget had room."""
    tier = tier_of(skill)
    if is_explicit_only(skill):
        return "hidden", "manual_only" if skill.manual_only else "explicit_only"
    transports = [name.lower() for name in skill.manifest.transports]
    if tier == "platform" and transports and setting.transport not in transports:
        return "hidden", "other_transport"
    if tier == "engineering" and not has_engineering_tools(setting.tool_kinds or frozenset()):
        return "hidden", "no_tools"
    if missing_tools(catalog, skill, setting):
        return "hidden", "missing_tool"
    if catalog.cycle_from(skill):
        return "line", "cycle"
    # With no transports, `platform` is probably another tool's word.
    if tier == "domain" or (tier == "platform" and not transports):
        return "line", "listed"
    return "body", "meta" if tier == "meta" else "transport" if tier == "platform" else "tools"
