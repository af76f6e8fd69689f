"""The flags that choose ledger lines."""

import argparse
from datetime import UTC, datetime
from typing import Final
from zoneinfo import ZoneInfo

from skilld.cli.options import one_of
from skilld.config import Config
from skilld.errors import UsageError
from skilld.model import ORIGINS, OUTCOMES, TIERS
from skilld.report.query import Grouping, Query
from skilld.report.times import parse_time

_GLOBS: Final = ("skill", "profile")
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
    filters = {field: tuple(values) for field, values in chosen.items() if values}
    return Query(by, since, until, filters, zone)


def nothing_recorded(place: str) -> str:
    return (
        f"No runs are recorded in {place} yet.\n"
        "`skilld import HOST` adds past conversations, and `skilld attach HOST` new ones."
    )
