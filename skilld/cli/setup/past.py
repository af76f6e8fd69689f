"""The hosts' history: a look at it that changes nothing, and then its import."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Final
from zoneinfo import ZoneInfo

from skilld import locations, tables
from skilld.cli.setup.daemon import is_outdated
from skilld.cli.setup.plan import Plan, Step
from skilld.cli.shared.output import print_lines, warn
from skilld.cli.shared.progress import Progress
from skilld.config import Config
from skilld.errors import SkilldError
from skilld.figures import count, percent
from skilld.history.importing import Import
from skilld.history.starter import suggest_caps
from skilld.history.suggest import CapSuggestion
from skilld.hosts import Host
from skilld.report import layout
from skilld.report.query import Grouping, Query
from skilld.report.scan import scan
from skilld.report.summary import CostCentre, Report, summarise
from skilld.text import counted

GROUPINGS: Final[tuple[Grouping, ...]] = ("host", "job", "project", "skill")
ROWS_OF_EACH: Final = 3


def look_back(
    plan: Plan, hosts: Sequence[Host], config: Config
) -> tuple[list[Host], list[CapSuggestion]]:
    """Show where the money went. Returns the hosts that have history, and the caps it suggests.

    The history goes into a scratch ledger, since nobody has yet agreed to a change of the real one.
    """
    with tempfile.TemporaryDirectory(prefix="skilld-setup-") as folder:
        scratch, with_history = Path(folder), []
        for host in hosts:
            with plan.attempt(f"{host.declaration.title}'s history"):
                done = _import(host, config, scratch, None)
                warn(dict.fromkeys(done.skipped.failures))
                with_history += [host] if done.added.first else []
        if not with_history:
            print_lines(["There is no history to show yet."] if hosts else [])
            return [], []
        print_lines(_money(scratch, config))
        return with_history, suggest_caps(scratch, config)


def import_step(host: Host, args: argparse.Namespace, config: Config) -> Step:
    title, state = host.declaration.title, Path(locations.state_folder(args.state))
    intent = f"Import what the ledger in {state} lacks of {title}'s history. No text is stored."
    return Step(f"{title}'s history", [intent], partial(_keep, host, config, state, args.socket))


def _keep(host: Host, config: Config, state: Path, socket: str | None) -> Iterator[str]:
    if is_outdated(socket):
        # It would drop the fields that it does not know, and no later import would add them.
        raise SkilldError("the daemon is of another version. Restart it, and run setup again.")
    done = _import(host, config, state, socket)
    yield f"Imported {counted(done.added.runs, 'new run')} of {host.declaration.title}."
    yield from done.skipped.for_later()


def _import(host: Host, config: Config, state: Path, socket: str | None) -> Import:
    importing = Import(host.name, host.history)
    if importing.sessions:
        with Progress(f"Reading {host.declaration.title}", len(importing.sessions)) as progress:
            importing.run(config, state, socket, progress.advance)
    return importing


def _money(state: Path, config: Config) -> Iterator[str]:
    zone = ZoneInfo(config.timezone) if config.timezone else None
    reports = [summarise(scan([state], q), q) for q in (Query(by, zone=zone) for by in GROUPINGS)]
    whole = reports[0]
    days = " to ".join(dict.fromkeys(map(str, (whole.first_day, whole.last_day))))
    yield from ("", f"Where the money went, {days}:", "")
    money = layout.money_columns(whole)
    figures = ["billed tokens", *(column.title for column in money), "share"]
    rows = [
        [
            f"{report.by} {row.key}" if row.key else "total",
            count(row.billed_tokens),
            *(column.text(row) for column in money),
            percent(row.share),
        ]
        for report, row in [*_largest(reports), (whole, whole.total)]
    ]
    yield from (f"  {line}" for line in tables.table(["", *figures], rows, figures))
    if whole.total.unpriced:
        yield "  Some models have no known price. `skilld report --by model` names them."


def _largest(reports: list[Report]) -> Iterator[tuple[Report, CostCentre]]:
    for report in reports:
        named = [row for row in report.rows if row.key]
        yield from ((report, row) for row in named[: None if report.by == "host" else ROWS_OF_EACH])
