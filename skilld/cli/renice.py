"""`skilld renice`: change a run's base priority."""

import argparse

from skilld.cli.live.remote import Remote, run_word
from skilld.cli.options import add_run
from skilld.cli.shared.flag_types import parse_priority
from skilld.text import plain


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "priority", type=parse_priority, metavar="PRIORITY", help="0 to 100; higher goes first"
    )


def run(args: argparse.Namespace) -> int:
    with Remote(args.socket) as remote:
        print(plain(remote.renice(remote.live(run_word(args.run)), args.priority)))
    return 0
