"""`skilld replay`: what a policy would have done to past runs."""

import argparse
from contextlib import closing
from typing import Final

from skilld.catalog.for_commands import checked_folders
from skilld.cli.options import add_json, add_skills, add_top
from skilld.cli.shared.output import output_width, print_drawn
from skilld.cli.shared.past_runs import NO_RUNS, read_past
from skilld.cli.shared.progress import Progress
from skilld.cli.shared.selection import add_selection
from skilld.config.file import load_config
from skilld.history.policies import Policies
from skilld.history.replay import replay
from skilld.history.replay_text import json_lines, render

DEFAULT_TOP: Final = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Name the policy with --config. Without it, the current one is replayed."
    add_skills(parser, "read manifests from here")
    add_top(parser, DEFAULT_TOP)
    add_json(parser)
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    config, folders = load_config(args.config), checked_folders(args.skills)
    with read_past(args, config) as roots:
        with Progress("Replaying", len(roots)) as progress:
            result = replay(roots, Policies(config, folders), progress.advance)
        with closing(result):
            if args.json:
                for line in json_lines(result, config):
                    print(line)
            elif roots:
                for line in render(result, config, output_width(), args.top):
                    print_drawn(line)
            else:
                print(NO_RUNS)
    return 0
