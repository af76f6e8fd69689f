"""The catalogs that a command looks at, and everything there is to warn of in them."""

import os
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Final

from skilld.catalog.catalog import Catalog
from skilld.catalog.discovery import SKILL_FILE
from skilld.catalog.library import Library
from skilld.catalog.roots import Owner
from skilld.catalog.rules import Rulebook
from skilld.catalog.skill import Skill
from skilld.catalog.warnings import quoted
from skilld.config import Config
from skilld.errors import UsageError
from skilld.text import counted

MAX_CHAIN_SHOWN: Final = 12
MAX_NAMES_SHOWN: Final = 3


def checked_folders(paths: Sequence[str]) -> list[str]:
    """The folders as absolute paths. A SKILL.md stands for the folder that holds it.

    Raises:
        UsageError: one is not there. An empty catalog would hide the slip.
    """
    folders = []
    for given in paths:
        path = os.path.abspath(os.path.expanduser(given))
        if os.path.basename(path).lower() == SKILL_FILE.lower() and os.path.isfile(path):
            path = os.path.dirname(path)
        if not os.path.isdir(path):
            problem = (
                f"not a folder or a {SKILL_FILE}" if os.path.exists(path) else "no such folder"
            )
            raise UsageError(f"{given}: {problem}")
        folders.append(path)
    return list(dict.fromkeys(folders))


def chosen_owners(known: Collection[Owner], profile: str | None) -> list[Owner]:
    """Raises: UsageError, if `profile` is given and none of `known` has it."""
    chosen = [owner for owner in known if profile in (None, owner.profile)]
    if profile is not None and not chosen:
        names = ", ".join(dict.fromkeys(owner.profile for owner in known))
        raise UsageError(f"there is no profile `{profile}`; found: {names or 'none'}")
    return chosen


def catalogs(
    rules: Rulebook, config: Config, paths: Sequence[str], profile: str | None
) -> dict[Owner, Catalog]:
    """Each owner's catalog as seen from the current folder, or with no profile that of `paths`."""
    library = Library(config, checked_folders(paths), rules=rules)
    if paths:
        return {Owner(rules.shared.host, ""): library.catalog_of(rules.shared_owner)}
    owners = chosen_owners(library.owners, profile)
    found = {owner: library.catalog_of(owner, os.getcwd()) for owner in owners}
    return {
        owner: catalog
        for owner, catalog in found.items()
        if profile or rules.by_host[owner.host].is_in_use([scan.root for scan in catalog.scans])
    }


def chain(cycle: Sequence[str]) -> str:
    if len(cycle) > MAX_CHAIN_SHOWN:
        cycle = [
            *cycle[: MAX_CHAIN_SHOWN - 2],
            f"({len(cycle) - MAX_CHAIN_SHOWN + 1} more)",
            cycle[-1],
        ]
    return " -> ".join(cycle)


def some_skills(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > MAX_NAMES_SHOWN else ""
    return f"{counted(len(names), 'skill')} ({', '.join(names[:MAX_NAMES_SHOWN])}{more})"


def unknown_dependency(name: str) -> str:
    return f"depends_on: {quoted(name)} is no skill and no known tool; it is ignored"


def warnings(catalog: Catalog, skill: Skill) -> list[str]:
    """The file's own warnings, then those that only show among its neighbours."""
    found = [unknown_dependency(name) for name in catalog.unknown_dependencies(skill)]
    if cycle := catalog.cycle_from(skill):
        found.append(f"its runs are refused, since depends_on reaches a cycle: {chain(cycle)}")
    first = catalog.find(skill.name)
    if first is not None and first.real_path != skill.real_path:
        found.append(f"the name {quoted(skill.name)} leads to {first.path}")
    return [*skill.warning_lines, *(f"{skill.path}: {warning}" for warning in found)]


def idle_overrides(config: Config, among: Collection[Catalog]) -> list[str]:
    """A `[skills]` table with a misspelt name would otherwise do nothing, and say nothing."""
    names = {skill.name for catalog in among for skill in catalog.skills}
    found = []
    for glob in config.skills:
        is_name = any(catalog.find(glob) for catalog in among)
        if not is_name and not any(fnmatchcase(name, glob) for name in names):
            close = get_close_matches(glob, names, n=1)
            hint = f'; did you mean "{close[0]}"?' if close else ""
            found.append(f'[skills."{glob}"] in the configuration matches no skill here{hint}')
    return found
