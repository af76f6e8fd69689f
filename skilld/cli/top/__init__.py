"""`skilld top`: watch and steer live runs. Only the live view imports Textual."""

import argparse
import os
import sys

from skilld.cli.options import one_of
from skilld.cli.shared.flag_types import parse_seconds
from skilld.cli.top.feed import frames, subscribe
from skilld.cli.top.panes import SORTS, Lens
from skilld.cli.top.plain_frame import plain_lines
from skilld.client.connection import Connection
from skilld.errors import UsageError
from skilld.protocol.subscription import MAX_INTERVAL_MS, MIN_INTERVAL_MS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="print one plain snapshot and exit")
    parser.add_argument(
        "--sort", choices=SORTS, metavar="COLUMN", help=f"list runs by {one_of(SORTS)}"
    )
    parser.add_argument("--filter", default="", metavar="WORDS", help="keep rows with every word")
    parser.add_argument(
        "--interval",
        type=parse_seconds,
        default=0.5,
        metavar="SECONDS",
        help="time between updates (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    interval_ms = round(args.interval * 1000)
    if not MIN_INTERVAL_MS <= interval_ms <= MAX_INTERVAL_MS:
        raise UsageError(
            f"--interval must be from {MIN_INTERVAL_MS / 1000:g} to {MAX_INTERVAL_MS / 1000:g} s"
        )
    lens = Lens(args.filter, SORTS.get(args.sort))
    # Connecting first, an absent daemon is a message and not an empty screen.
    with Connection(args.socket) as connection:
        connection.hello()
        if args.once or not _has_screen():
            subscribe(connection, interval_ms)
            frame = next(frame for frame in frames(connection) if frame.summary.today)
            print(*plain_lines(frame, lens), sep="\n")
            return 0

    from skilld.cli.top.app import Top

    app = Top(connection.path, lens, interval_ms)
    app.run()
    return app.return_code or 0


def _has_screen() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
