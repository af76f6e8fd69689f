"""`skilld context`: where a profile's skill tokens sit, without a daemon."""

import argparse

from skilld.catalog import for_commands
from skilld.catalog.loading.overhead import Overhead, measure
from skilld.catalog.loading.render import render
from skilld.cli.options import add_json, add_library, add_top
from skilld.cli.shared.output import print_json, warn
from skilld.cli.skills import no_skills
from skilld.config.file import load_config
from skilld.errors import SkilldError
from skilld.hosts import rulebook

DEFAULT_TOP = 15


def configure(parser: argparse.ArgumentParser) -> None:
    add_library(parser)
    parser.add_argument(
        "--transport", metavar="NAME", default="cli", help="plan for this transport (default: cli)"
    )
    parser.add_argument(
        "--tools", metavar="A,B", help="plan for only these tools (default: all that skills need)"
    )
    add_top(parser, DEFAULT_TOP)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    book = rulebook()
    overheads, faults = [], []
    for (host, profile), catalog in for_commands.catalogs(
        book, config, args.folders, args.profile
    ).items():
        try:
            jobs = book.by_host[host].jobs(profile)
        except SkilldError as error:
            jobs = []
            faults.append(str(error))
        if catalog.scans or jobs:
            needed = catalog.all_required_tools()
            tools = ["bash", *needed] if args.tools is None else args.tools.split(",")
            overheads.append(measure(profile, catalog, config, args.transport, tools, jobs))
    _show(overheads, args)
    faults += _missing_skills(overheads)
    remarks = [warning for overhead in overheads for warning in overhead.warnings]
    if config.mode == "observe":
        remarks.append("The mode is observe, so prompts are still sent as before the plan.")
    warn([*remarks, *faults])
    return 1 if faults else 0


def _show(overheads: list[Overhead], args: argparse.Namespace) -> None:
    if args.json:
        print_json({"estimated": True, "profiles": overheads})
    elif overheads:
        print("\n\n\n".join("\n".join(render(overhead, args.top)) for overhead in overheads))
    else:
        print(no_skills(args.folders))


def _missing_skills(overheads: list[Overhead]) -> list[str]:
    return [
        f'The cron job "{job.name}" names the skill "{name}", which profile {overhead.profile}'
        " lacks. The job runs without it."
        for overhead in overheads
        for job in overhead.jobs
        for name in job.missing
    ]
