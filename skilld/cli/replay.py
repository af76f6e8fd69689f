"""`skilld replay`: what a policy would have done to past runs."""

import argparse
from typing import Final

from skilld.catalog.for_commands import checked_folders
from skilld.cli.options import add_json, add_skills, add_top
from skilld.cli.shared.output import output_width, print_drawn, print_json
from skilld.cli.shared.past_runs import NO_RUNS, read_past
from skilld.cli.shared.progress import Progress
from skilld.cli.shared.selection import add_selection
from skilld.config.file import load_config
from skilld.history.policies import Policies
from skilld.history.replay import replay
from skilld.history.replay_text import as_json, render

DEFAULT_TOP: Final = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Name the policy with --config. Without it, the current one is replayed."
    add_skills(parser, "read manifests from here")
    add_top(parser, DEFAULT_TOP)
    add_json(parser)
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    config, folders = load_config(args.config), checked_folders(args.skills)
    roots = read_past(args, config)
    with Progress("Replaying", len(roots)) as progress:
        result = replay(roots, Policies(config, folders), progress.advance)
    if args.json:
        print_json(as_json(result, config))
    elif roots:
        print_drawn("\n".join(render(result, config, output_width(), args.top)))
    else:
        print(NO_RUNS)
    return 0
