"""`skilld graph`: the `depends_on` graph, its cycles, and the deadlocks that it allows."""

import argparse
from collections.abc import Iterable

from skilld.catalog import for_commands
from skilld.catalog.deadlocks import find_deadlocks
from skilld.catalog.drawing import FORMATS, Drawing
from skilld.catalog.library import Catalog
from skilld.cli.options import add_json, add_library, one_of
from skilld.cli.shared.output import print_json
from skilld.cli.skills import no_skills
from skilld.config.file import load_config
from skilld.errors import UsageError
from skilld.hosts import rulebook


def configure(parser: argparse.ArgumentParser) -> None:
    add_library(parser)
    parser.add_argument(
        "--format",
        choices=FORMATS,
        default="text",
        metavar="FORMAT",
        help=f"{one_of(FORMATS)} (default: %(default)s)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.json and args.format != "text":
        raise UsageError("choose one of --json and --format")
    config = load_config(args.config)
    catalogs = for_commands.catalogs(rulebook(), config, args.folders, args.profile)
    if args.json:
        print_json(_rows(catalogs.values(), config.lock_root))
    elif args.format == "text" and not any(catalog.skills for catalog in catalogs.values()):
        print(no_skills(args.folders))
    else:
        print(*FORMATS[args.format](Drawing(catalogs.values(), config.lock_root)), sep="\n")
    return 0


def _rows(catalogs: Iterable[Catalog], lock_root: str | None) -> list[dict[str, object]]:
    """A row for each file, or one for each profile in which its names lead elsewhere."""
    rows: dict[str, dict[str, object]] = {}
    for catalog in catalogs:
        deadlocks = find_deadlocks(catalog, lock_root)
        for skill in catalog.skills:
            if skill.manifest.depends_on:
                deadlock = deadlocks.get(skill.path)
                row: dict[str, object] = {
                    "name": skill.name,
                    "path": skill.path,
                    "skills": [other.name for other in catalog.dependencies(skill)],
                    "tools": list(catalog.required_tools(skill)),
                    "unknown": list(catalog.unknown_dependencies(skill)),
                    "cycle": catalog.cycle_from(skill) or None,
                    "deadlock": deadlock and deadlock.cycle,
                }
                rows[repr(row)] = row
    return list(rows.values())
