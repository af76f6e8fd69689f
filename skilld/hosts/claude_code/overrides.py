"""Tiers as Claude Code's `skillOverrides`, for `skilld attach claude-code --tiers`."""

import os

from skilld.catalog.library import Library
from skilld.catalog.loading.lane import first_plan
from skilld.config import Config
from skilld.hosts import rulebook
from skilld.hosts.claude_code.declaration import DECLARATION

TRANSPORT = "cli"
TOOLS = ("Agent", "Bash", "Edit", "Glob", "Grep", "Read", "Skill", "WebFetch", "WebSearch", "Write")


def tier_overrides(config: Config) -> dict[str, str]:
    """Only the user's own skills: an override misses a plugin's, and would outlive a project's."""
    catalog = Library(config, rules=rulebook()).catalog(DECLARATION.name)
    overrides = {}
    for entry in first_plan(catalog, config, TRANSPORT, TOOLS).skills:
        root, folder = os.path.split(os.path.dirname(entry.path))
        if entry.load != "hidden" or root != str(DECLARATION.home.path() / "skills"):
            continue
        if entry.reason == "index_budget":
            overrides[folder] = "name-only"  # The model may still load it.
        elif entry.reason != "manual_only":
            overrides[folder] = "user-invocable-only"
    return overrides
