"""`skilld report`: cost centres from the ledger, without a daemon."""

import argparse
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final, get_args

from skilld import locations
from skilld.cli.options import add_json, add_skills, add_top, one_of
from skilld.cli.shared.output import output_width, print_drawn, print_json, print_lines, warn
from skilld.cli.shared.progress import Progress
from skilld.cli.shared.selection import (
    add_selection,
    compared,
    nothing_recorded,
    priced,
    query_from,
)
from skilld.cli.shared.settings import config_to_look_with
from skilld.config import Config
from skilld.errors import SkilldError, UsageError
from skilld.hosts import rulebook
from skilld.report.bills import IndexLine, skills_run
from skilld.report.query import GROUPINGS, Query
from skilld.report.repricing import Repricer
from skilld.report.scan import scan, stored_bytes
from skilld.report.summary import Measure, Report, summarise
from skilld.report.tally import Tally
from skilld.text import plain

DEFAULT_TOP: Final = 20
_PIPED_WIDTH: Final = 200
_STANDARD_STREAM: Final = "-"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="ledgers to merge: plain or gzipped files, state folders, or - for standard input",
    )
    parser.add_argument(
        "--by",
        choices=GROUPINGS,
        default="skill",
        metavar="FIELD",
        help=f"what a row is: {one_of(GROUPINGS)} (default: %(default)s)",
    )
    parser.add_argument(
        "--rank",
        choices=get_args(Measure),
        metavar="MEASURE",
        help="cost or tokens (default: cost, if nearly all spend is priced)",
    )
    parser.add_argument(
        "--compare",
        action="store_true",
        help="add the period of the same length just before (default period: 7 days)",
    )
    add_top(parser, DEFAULT_TOP)
    add_skills(parser, "look here for skills that never ran")
    add_json(parser)
    parser.add_argument("--csv", action="store_true", help="print every row as CSV")
    parser.add_argument(
        "--html",
        nargs="?",
        const=_STANDARD_STREAM,
        metavar="PAGE",
        help="write one page with charts to PAGE, or print it",
    )
    add_selection(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    config = config_to_look_with(args)
    query, sources = priced(query_from(args, config, args.by), args, config), _sources(args)
    if args.compare:
        query = compared(query)
    with Progress("Reading the ledger", stored_bytes(sources)) as progress:
        tally = scan(sources, query, progress.advance)
    report = summarise(tally, query, args.rank, _index(args, config, query, tally))
    _show(report, args)
    if report.rows and not (args.json or args.csv or args.html or args.files or args.until):
        print_lines(_last_stops(args.job or (), sources[0]))
    warn(report.skipped.warnings())
    if query.repricer and query.repricer.fault:
        warn([query.repricer.fault])
    return 0


def _last_stops(jobs: Iterable[str], state: Path) -> Iterator[str]:
    """Whoever asks what a job cost also wants to know why it was cut short."""
    for job in jobs:
        from skilld.cli.live.ended_runs import find_ended

        ended = find_ended(state, job, Repricer(state, {}))
        lines = (ended.record, *ended.under) if ended and ended.record.job == job else ()
        stops = (line.message for line in lines if line.reason and line.outcome != "ok")
        if message := next(filter(None, stops), None):
            yield from ("", f"In the last run of {job}: {message}")
            yield f"`skilld why {shlex.quote(job)}` tells more."


def _check(args: argparse.Namespace) -> None:
    if args.json + args.csv + (args.html is not None) > 1:
        raise UsageError("choose one of --json, --csv and --html")
    # `--html ledger.jsonl` is an easy slip, and would overwrite the ledger.
    if args.html not in (None, _STANDARD_STREAM) and not args.html.lower().endswith(
        (".html", ".htm")
    ):
        raise UsageError(f"--html {args.html}: the page's name must end in .html")
    if args.skills:
        from skilld.catalog.for_commands import checked_folders

        checked_folders(args.skills)


def _index(
    args: argparse.Namespace, config: Config, query: Query, tally: Tally
) -> list[IndexLine] | None:
    """The lines of the agents' indexes of skills. Named files may be another machine's."""
    if query.by != "skill" or not tally.groups or (args.files and not args.skills):
        return None
    from skilld.catalog.audit.unused import index_lines

    found = index_lines(rulebook(), config, args.skills, skills_run(tally), tally.last_used)
    return [IndexLine(*line) for line in found]


def _sources(args: argparse.Namespace) -> list[Path]:
    if not args.files:
        state = Path(locations.state_folder(args.state))
        return [state] if state.is_dir() else []
    paths = [Path("/dev/stdin" if name == _STANDARD_STREAM else name) for name in args.files]
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist. Name a ledger or a state folder.")
    return paths


def _show(report: Report, args: argparse.Namespace) -> None:
    if args.json:
        print_json(report.as_json())
    elif args.csv:
        from skilld.report import csv_rows

        sys.stdout.buffer.write(csv_rows.render(report).encode())
    elif args.html is not None:
        from skilld.report import page

        _write_page(page.render(report, args.top).encode(), args.html)
    elif report.rows:
        from skilld.report import table

        print_drawn(table.render(report, output_width(_PIPED_WIDTH), args.top))
    else:
        print(_nothing_found(args))


def _write_page(page: bytes, name: str) -> None:
    if name == _STANDARD_STREAM:
        sys.stdout.buffer.write(page)
        return
    try:
        Path(name).write_bytes(page)
    except OSError as error:
        raise SkilldError(f"cannot write {name}: {error.strerror}") from error
    print("Wrote", plain(name))


def _nothing_found(args: argparse.Namespace) -> str:
    place = plain(", ".join(args.files) or locations.state_folder(args.state))
    if args.files or stored_bytes(_sources(args)):
        return f"No runs in {place} match."
    return nothing_recorded(place)
