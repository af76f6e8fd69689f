"""`skilld tail`: the ledger's last lines, and then each new one."""

import argparse
import json
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import Final

import msgspec

from skilld import figures, locations
from skilld.cli.options import add_json
from skilld.cli.shared.flag_types import parse_whole
from skilld.cli.shared.output import warn
from skilld.cli.shared.selection import add_selection, nothing_recorded, query_from
from skilld.config.file import load_config
from skilld.ledger.follow import Follower, Written
from skilld.ledger.reader import Line, Skipped
from skilld.report.scan import stored_bytes
from skilld.report.sums import lacks_price
from skilld.text import NO_SKILL, plain

DEFAULT_LINES: Final = 10
POLL_SECONDS: Final = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-n",
        "--lines",
        type=parse_whole,
        metavar="N",
        help=f"begin with the last N (default: {DEFAULT_LINES}, or all with --since or --until)",
    )
    parser.add_argument("--once", action="store_true", help="exit instead of waiting for more")
    parser.add_argument("-f", "--follow", action="store_true", help="wait for more (the default)")
    add_json(parser)
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    query = query_from(args, load_config(args.config))
    count = args.lines
    if count is None and not (query.since or query.until):
        count = DEFAULT_LINES
    state = Path(locations.state_folder(args.state))
    if sys.stderr.isatty() and not (state.is_dir() and stored_bytes([state])):
        print(nothing_recorded(plain(str(state))), file=sys.stderr)
    with Follower(state, query.select) as follower:
        lines = follower.recent(count)
        while True:
            _print(lines, args.json, query.zone)
            warn(follower.skipped.warnings())
            follower.skipped = Skipped()
            if args.once or (query.until and query.until.timestamp() <= time.time()):
                return 0
            time.sleep(POLL_SECONDS)
            lines = follower.fresh()


def _print(lines: Iterable[Written], as_json: bool, zone: tzinfo | None) -> None:
    for line, text in lines:
        print(_json(line, text) if as_json else plain(_describe(line, zone)))
    sys.stdout.flush()


def _json(line: Line, text: bytes) -> str:
    """A line as ASCII JSON, since JSON lets some terminal controls stand unescaped."""
    try:
        fields = json.loads(text)
    except ValueError:
        fields = msgspec.to_builtins(line)
    return json.dumps(fields, separators=(",", ":"))


def _describe(line: Line, zone: tzinfo | None) -> str:
    moment = line.t
    with suppress(OverflowError, ValueError):
        moment = moment.astimezone(zone)
    unpriced = lacks_price(line)
    cost = figures.dollars(line.cost_usd or (None if unpriced else 0), unpriced, line.estimated)
    notes = (
        line.source if line.source != "live" else None,
        line.budget_field or line.reason,
        line.would_stop and f"would stop: {line.would_stop}",
    )
    return (
        f"{moment:%Y-%m-%d %H:%M:%S}  {line.profile:<11} {line.skill or NO_SKILL:<20} "
        f"{line.outcome:<15} {figures.count(line.tokens, line.estimated):>9} tokens "
        f"{cost:>8} {figures.duration(line.wall_ms):>6}  {line.run}  "
        + ", ".join(filter(None, notes))
    ).rstrip()
