"""The roots that Claude Code's plugins bring."""

import json
import os
from collections.abc import Iterator
from typing import Any

from skilld.catalog.discovery import SKILL_FILE
from skilld.catalog.roots import Root
from skilld.catalog.rules import Rules
from skilld.catalog.skill import read_bytes


def table_in(path: str, *keys: str) -> dict[str, Any]:
    """The object under `keys` in one of the host's JSON files; empty if anything is amiss."""
    try:
        table = json.loads(read_bytes(path))
        for key in keys:
            table = table[key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
    return table if isinstance(table, dict) else {}


def plugin_roots(
    rules: Rules, home: str, enabled: dict[str, Any], project: list[str]
) -> Iterator[Root]:
    """Only settings decide where a plugin applies, whichever project it was installed for."""
    installed = table_in(os.path.join(home, "plugins/installed_plugins.json"), "plugins")
    for plugin, installs in installed.items():
        install = _install_for(project, installs) if enabled.get(plugin) else None
        if install is None:
            continue
        folder = os.path.normpath(os.path.join(home, install["installPath"]))
        manifest = table_in(os.path.join(folder, ".claude-plugin/plugin.json"))
        name = str(manifest.get("name") or plugin.partition("@")[0])
        for path in _skill_folders(folder, manifest, install.get("entryDeclarations")):
            yield Root(path, rules, name, single=os.path.isfile(os.path.join(path, SKILL_FILE)))


def _install_for(project: list[str], installs: object) -> dict[str, Any] | None:
    """The project's own copy, or else the user's, or else another project's."""
    usable = [
        install
        for install in (installs if isinstance(installs, list) else [installs])
        if isinstance(install, dict) and isinstance(install.get("installPath"), str)
    ]
    usable.sort(key=lambda each: (each.get("projectPath") not in project, "projectPath" in each))
    return usable[0] if usable else None


def _skill_folders(folder: str, manifest: dict[str, Any], entry: object) -> list[str]:
    """`entry` is what the plugin's marketplace says of it."""
    entry = entry if isinstance(entry, dict) else {}
    in_entry = _paths(entry.get("skills"))
    paths = [*_paths(manifest.get("skills")), *in_entry]
    # Plugins that share their marketplace's top folder each pick their own skills from it.
    picks = in_entry and os.path.normpath(str(entry.get("relativeSource"))) == "."
    if not picks and os.path.isdir(os.path.join(folder, "skills")):
        paths.insert(0, "skills")
    elif not paths and os.path.isfile(os.path.join(folder, SKILL_FILE)):
        paths = ["."]
    return list(dict.fromkeys(os.path.normpath(os.path.join(folder, path)) for path in paths))


def _paths(value: object) -> list[str]:
    """The host takes no path that leaves the plugin."""
    paths = (path for path in (value if isinstance(value, list) else [value]))
    return [
        path
        for path in paths
        if isinstance(path, str) and not os.path.normpath(path).startswith(("/", ".."))
    ]
