"""The arguments that subcommands share, so that one idea has one spelling."""

import argparse
from collections.abc import Collection, Iterable

from skilld.cli.shared.flag_types import parse_whole

RUN_HELP = "a run's id, the number that ends it, or the name of a live skill"


def add_locations(parser: argparse.ArgumentParser) -> None:
    """The socket, state and config flags. Every command takes all, so one set suits any."""
    group = parser.add_argument_group("locations")
    group.add_argument("--socket", metavar="PATH", help="the daemon's socket ($SKILLD_SOCKET)")
    group.add_argument("--state", metavar="DIR", help="the state folder ($SKILLD_STATE)")
    group.add_argument("--config", metavar="FILE", help="skilld.toml ($SKILLD_CONFIG)")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_dry_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="say what would change")


def add_host(parser: argparse.ArgumentParser, hosts: Collection[str]) -> None:
    parser.add_argument("host", choices=hosts, metavar="HOST", help=one_of(sorted(hosts)))


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def add_library(parser: argparse.ArgumentParser) -> None:
    """The arguments that say which skills a command looks at."""
    parser.add_argument(
        "folders", metavar="DIR", nargs="*", help="look here, and not where hosts keep skills"
    )
    parser.add_argument(
        "--profile", metavar="NAME", help="only this profile, if no DIR is named (default: all)"
    )


def add_skills(parser: argparse.ArgumentParser, purpose: str) -> None:
    help_text = f"{purpose}, and not where hosts keep skills; may be repeated"
    parser.add_argument("--skills", action="append", default=[], metavar="DIR", help=help_text)


def add_top(parser: argparse.ArgumentParser, default: int) -> None:
    help_text = "rows to show, 0 for all (default: %(default)s); JSON always has all"
    parser.add_argument("--top", type=parse_whole, default=default, metavar="N", help=help_text)


def one_of(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last
