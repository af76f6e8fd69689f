"""`skilld tail`: the ledger's last lines, and then each new one."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import Final

import msgspec

from skilld import figures, locations
from skilld.cli.live.roots import EndedRow, cost_text, row_name
from skilld.cli.options import add_json
from skilld.cli.shared.flag_types import parse_whole
from skilld.cli.shared.output import warn
from skilld.cli.shared.selection import add_selection, nothing_recorded, priced, query_from
from skilld.cli.shared.settings import config_to_look_with
from skilld.ledger.follow import Follower, Written
from skilld.ledger.reader import Line, Skipped
from skilld.protocol.status import Subtree
from skilld.report.query import Query
from skilld.report.scan import stored_bytes
from skilld.report.subtrees import Subtrees
from skilld.text import counted, plain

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
    config = config_to_look_with(args)
    query = priced(query_from(args, config), args, config)
    count = args.lines
    if count is None and not (query.since or query.until):
        count = DEFAULT_LINES
    state = Path(locations.state_folder(args.state))
    if sys.stderr.isatty() and not (state.is_dir() and stored_bytes([state])):
        print(nothing_recorded(plain(str(state))), file=sys.stderr)
    with Follower(state, query.select if args.json else _with_subtrees(query)) as follower:
        lines = follower.recent(count)
        while True:
            _print(lines, args.json, query.zone)
            warn(follower.skipped.warnings())
            follower.skipped = Skipped()
            if args.once or (query.until and query.until.timestamp() <= time.time()):
                return 0
            time.sleep(POLL_SECONDS)
            lines = follower.fresh()


class _Root(Line, gc=False):
    below: Subtree | None = None


def _with_subtrees(query: Query) -> Callable[[list[Line]], list[Line]]:
    """Selects as `query` does, and gives each root what ended under it, selected or not."""
    subtrees = Subtrees()

    def with_subtree(line: Line) -> Line:
        below = subtrees.below(line.run) if line.parent is None else None
        return _Root(**msgspec.structs.asdict(line), below=below) if below else line

    def select(lines: list[Line]) -> list[Line]:
        selected = query.select(lines)
        for line in lines:
            subtrees.add(line)
        return [with_subtree(line) for line in selected]

    return select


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
    row = EndedRow(line, line.below if isinstance(line, _Root) else None)
    spent = row.spent
    notes = (
        line.source if line.source != "live" else None,
        row.reason,
        f"with {counted(row.below.runs, 'run')} under it" if row.below else None,
        line.would_stop and f"would stop: {line.would_stop}",
    )
    return (
        f"{moment:%Y-%m-%d %H:%M:%S}  {line.profile:<11} {row_name(line):<20} "
        f"{row.outcome:<15} {figures.count(spent.tokens, spent.estimated):>9} tokens "
        f"{cost_text(spent):>8} {figures.duration(line.wall_ms):>6}  {line.run}  "
        + ", ".join(filter(None, notes))
    ).rstrip()
