"""`skilld suggest`: budgets and caps from history, as TOML to paste."""

import argparse
from typing import Final

from skilld.cli.options import add_json
from skilld.cli.shared.flag_types import parse_whole
from skilld.cli.shared.output import print_json
from skilld.cli.shared.past_runs import NO_RUNS, read_past
from skilld.cli.shared.selection import add_selection
from skilld.config.file import load_config
from skilld.errors import UsageError
from skilld.history.suggest import DEFAULT_HEADROOM, DEFAULT_MIN_RUNS, suggest
from skilld.history.suggest_text import as_toml

MAX_HEADROOM: Final = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-runs",
        type=parse_whole,
        default=DEFAULT_MIN_RUNS,
        metavar="N",
        help=f"good runs, or days, that a limit needs (default: {DEFAULT_MIN_RUNS})",
    )
    parser.add_argument(
        "--headroom",
        type=float,
        default=DEFAULT_HEADROOM,
        metavar="FACTOR",
        help=f"what the 95th percentile is multiplied by (default: {DEFAULT_HEADROOM})",
    )
    add_json(parser)
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    if not 1 <= args.headroom <= MAX_HEADROOM:
        raise UsageError(f"--headroom is a factor from 1 to {MAX_HEADROOM}, such as 1.5")
    config, min_runs = load_config(args.config), max(1, args.min_runs)
    with read_past(args, config) as roots:
        found = suggest(roots, config.timezone, min_runs, args.headroom)
    if args.json:
        print_json(found)
    elif found.suggestions or found.too_few_runs or found.jobs or found.caps:
        print("\n".join(as_toml(found, config, min_runs, args.headroom)))
    else:
        print(
            "#", "There is too little history to judge by (see --min-runs)." if roots else NO_RUNS
        )
    return 0
