"""The flags that choose ledger lines."""

import argparse
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Final
from zoneinfo import ZoneInfo

from msgspec import structs

from skilld import locations
from skilld.cli.options import one_of
from skilld.config import Config
from skilld.errors import UsageError
from skilld.hosts import host_of_lane, read_lane
from skilld.model import ORIGINS, OUTCOMES, TIERS
from skilld.projects import project_of
from skilld.report.owners import Owners
from skilld.report.query import Grouping, Query
from skilld.report.repricing import Repricer
from skilld.report.times import parse_time

_DEFAULT_COMPARED: Final = timedelta(days=7)
_GLOBS: Final = ("skill", "job", "conversation", "project", "host", "provider", "profile")
_CHOICES: Final = {"tier": TIERS, "origin": ORIGINS, "outcome": OUTCOMES}


def add_selection(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("selection", "Repeat a filter to allow several values.")
    group.add_argument("--since", metavar="WHEN", help="from 7d, yesterday, 'Dec 1', 2026-12-01...")
    group.add_argument("--until", metavar="WHEN", help="up to then; a day is included whole")
    for field in _GLOBS:
        group.add_argument(
            f"--{field}", action="append", metavar="GLOB", help=f"a {field}'s name or a glob"
        )
    for field, choices in _CHOICES.items():
        group.add_argument(
            f"--{field}", action="append", choices=choices, metavar="NAME", help=one_of(choices)
        )


def query_from(args: argparse.Namespace, config: Config, by: Grouping = "skill") -> Query:
    now, zone = datetime.now(UTC), ZoneInfo(config.timezone) if config.timezone else None
    since = None if args.since is None else parse_time(args.since, now, zone=zone)
    until = None if args.until is None else parse_time(args.until, now, end=True, zone=zone)
    if since and until and since >= until:
        raise UsageError(f"--since {args.since} is not before --until {args.until}")
    chosen = {field: getattr(args, field) for field in (*_GLOBS, *_CHOICES)}
    filters = {
        field: tuple(glob for value in values for glob in _spellings(field, value))
        for field, values in chosen.items()
        if values
    }
    return Query(by, since, until, filters, zone, Owners(read_lane, host_of_lane))


def _spellings(field: str, value: str) -> list[str]:
    """A project also goes by its folder's name or any path in it, and a chat by its host's id."""
    if field == "conversation":
        return [value, f"*:{value}"]
    if field != "project":
        return [value]
    path = os.path.abspath(os.path.expanduser(value))
    if not (value.startswith((".", "~")) or "/" in value):
        return [value, f"*/{value}"]
    return [value, path, project_of(path)] if os.path.isdir(path) else [value, path]


def priced(query: Query, args: argparse.Namespace, config: Config) -> Query:
    """The query, which now prices what was unpriced when it was written."""
    repricer = Repricer(Path(locations.state_folder(args.state)), config.prices)
    return structs.replace(query, repricer=repricer)


def compared(query: Query) -> Query:
    """The query, with the period of the same length just before."""
    until = query.until or datetime.now(UTC)
    try:
        since = query.since or until - _DEFAULT_COMPARED
        is_possible = since - (until - since) < since
    except OverflowError:
        is_possible = False
    if not is_possible:
        raise UsageError(
            "--compare finds no period before this one. Give a --since in the recent past."
        )
    # In UTC, since Python subtracts times of one zone as if its clocks never changed.
    since = since.astimezone(UTC)
    return structs.replace(query, since=since, compared=until - since)


def nothing_recorded(place: str) -> str:
    return (
        f"No runs are recorded in {place} yet.\n"
        "`skilld setup` governs your agents, and `skilld import HOST` adds past conversations."
    )
