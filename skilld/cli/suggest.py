"""`skilld suggest`: budgets from each skill's history, as TOML to paste."""

import argparse
from typing import Final

from skilld.cli.options import add_json
from skilld.cli.shared.flag_types import parse_whole
from skilld.cli.shared.output import print_json
from skilld.cli.shared.past_runs import NO_RUNS, read_past
from skilld.cli.shared.selection import add_selection
from skilld.config.file import load_config
from skilld.errors import UsageError
from skilld.history.suggest import as_toml, suggest

DEFAULT_MIN_RUNS: Final = 5
DEFAULT_HEADROOM: Final = 1.5
MAX_HEADROOM: Final = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-runs",
        type=parse_whole,
        default=DEFAULT_MIN_RUNS,
        metavar="N",
        help=f"good runs that a skill needs (default: {DEFAULT_MIN_RUNS})",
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
    roots = read_past(args, config)
    found = suggest(roots, min_runs, args.headroom)
    if args.json:
        print_json(found)
    elif found.suggestions or found.too_few_runs:
        print("\n".join(as_toml(found, config, min_runs, args.headroom)))
    else:
        print("#", "None of the past runs used a skill." if roots else NO_RUNS)
    return 0
