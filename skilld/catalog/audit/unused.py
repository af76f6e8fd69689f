"""Finds the skills that take up a line of the prompt's index, and whether each ran."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from skilld.catalog.for_commands import checked_folders
from skilld.catalog.library import Catalog, Library, Skill
from skilld.catalog.rules import Rulebook
from skilld.catalog.skill import read_bytes
from skilld.config import Config
from skilld.model import DEFAULT_TIER
from skilld.tokens import estimate_tokens

# A host and a profile.
Agent = tuple[str | None, str]


def index_lines(
    rules: Rulebook,
    config: Config,
    folders: Sequence[str],
    ran: Mapping[Agent, Collection[str]],
    other_names: Collection[str],
) -> Iterator[tuple[Agent, str, str, int, frozenset[str], bool]]:
    """Each line's agent, name, path and tokens, the names that lead to it, and whether it ran.

    Only the agents in `ran` are judged: of the others the ledger knows nothing.
    """
    library = Library(config, checked_folders(folders), rules=rules)
    catalogs = {(host, profile): library.catalog(profile, host=host) for host, profile in ran}
    found = (catalogs[agent].find(name) for agent, names in ran.items() for name in names)
    used = {skill.real_path for skill in found if skill is not None}
    for agent, catalog in catalogs.items():
        names: defaultdict[str, set[str]] = defaultdict(set)
        for name in {*ran[agent], *other_names}:
            if known := catalog.find(name):
                names[known.real_path].add(name)
        for skill, name, line in _lines_of(catalog):
            has_run = skill.real_path in used or name in ran[agent]
            all_names = frozenset({name, *names[skill.real_path]})
            yield agent, name, skill.path, estimate_tokens(line), all_names, has_run


def _lines_of(catalog: Catalog) -> Iterator[tuple[Skill, str, str]]:
    """Other tiers than the default are in the prompt as bodies or not at all."""
    offered = {skill.path for skill in catalog.skills if not skill.manual_only}
    for scan in catalog.scans:
        for skill in scan.skills:
            if skill.path not in offered or skill.manifest.tier not in (None, DEFAULT_TIER):
                continue
            try:
                data = read_bytes(skill.path)
            except OSError:
                continue
            listing = scan.root.rules.listing(scan.root, skill, data)
            if not listing.hidden:
                yield skill, listing.name, f"- {listing.name}: {listing.shown}\n"
