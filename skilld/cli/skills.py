"""`skilld skills`: the catalog, without a daemon."""

import argparse

from skilld.catalog import for_commands, overview
from skilld.catalog.roots import SHARED_FOLDER
from skilld.cli.options import add_json, add_library
from skilld.cli.shared.output import print_json, warn
from skilld.config.file import load_config
from skilld.hosts import rulebook
from skilld.text import counted


def configure(parser: argparse.ArgumentParser) -> None:
    add_library(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    catalogs = for_commands.catalogs(rulebook(), config, args.folders, args.profile)
    rows = overview.rows(catalogs)
    remarks = overview.left_out(catalogs)
    remarks += for_commands.idle_overrides(config, catalogs.values())
    if args.json:
        print_json([row.as_json() for row in rows])
    elif rows:
        remarks = [warning for row in rows for warning in row.warnings] + remarks
        print(*overview.table(rows), sep="\n")
        print(f"\n{counted(len({row.skill.real_path for row in rows}), 'skill')}.")
    else:
        print(no_skills(args.folders))
    warn(remarks)
    return 0


def no_skills(folders: list[str]) -> str:
    meaning = "A skill is a folder that holds a SKILL.md."
    if folders:
        return f"No skills found there. {meaning}"
    titles = ", ".join(
        rules.title for rules in rulebook().by_host.values() if rules is not rulebook().shared
    )
    return (
        f"No skills found for {titles} or in {SHARED_FOLDER}.\n"
        f"{meaning} To look elsewhere, name a folder."
    )
