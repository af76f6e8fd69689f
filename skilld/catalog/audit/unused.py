"""Finds the skills that take up a line of the prompt's index and never ran."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from skilld.catalog.for_commands import checked_folders
from skilld.catalog.library import Catalog, Library, Skill
from skilld.catalog.rules import Rulebook
from skilld.catalog.skill import read_bytes
from skilld.config import Config
from skilld.model import DEFAULT_TIER
from skilld.tokens import estimate_tokens


def unused_skills(
    rules: Rulebook,
    config: Config,
    folders: Sequence[str],
    profiles: Iterable[str],
    ran: Collection[str],
) -> list[tuple[str, int]]:
    """Each one's name and the tokens of its line, dearest first.

    Only `profiles` are judged: of the others the ledger knows nothing.
    """
    library = Library(config, checked_folders(folders), rules=rules)
    catalogs = list(dict.fromkeys(library.catalog(profile) for profile in sorted(profiles)))
    found = (catalog.find(name) for catalog in catalogs for name in ran)
    used = {skill.real_path for skill in found if skill is not None}
    unused: dict[str, int] = {}
    for catalog in catalogs:
        for skill, name, line in _index_lines(catalog):
            if skill.real_path not in used and name not in ran:
                unused[name] = max(estimate_tokens(line), unused.get(name, 0))
    return sorted(unused.items(), key=lambda entry: (-entry[1], entry[0]))


def _index_lines(catalog: Catalog) -> Iterator[tuple[Skill, str, str]]:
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
