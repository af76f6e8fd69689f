"""`skilld audit`: what the host will really show the model, and what will never load."""

import argparse
import sys
from contextlib import suppress

from skilld.catalog.audit import baseline, render
from skilld.catalog.audit.auditor import audit, hosts_in_use, roots_to_audit
from skilld.cli.options import add_json, add_library, one_of
from skilld.cli.shared.flag_types import parse_whole
from skilld.cli.shared.output import print_json, warn
from skilld.config.file import load_config
from skilld.errors import UsageError
from skilld.hosts import rulebook
from skilld.text import plain

# More would scroll the summary off a terminal.
SHOWN_ON_A_TERMINAL = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add_library(parser)
    add, hosts = parser.add_argument, rulebook().by_host
    rooms = (f"{r.index_chars} in {r.title}" for r in hosts.values() if r.index_chars)
    add(
        "--host",
        choices=hosts,
        metavar="HOST",
        help=f"whose rules apply: {one_of(hosts)} (default: the first that has skills)",
    )
    add("--strict", action="store_true", help="exit 1 on any finding, not only on an overflow")
    add("--all", action="store_true", help="show every skill, also those that are in order")
    add("--style", action="store_true", help="list the findings on style, as --all and --strict do")
    add("--baseline", metavar="FILE", help="ignore the findings that FILE accepts")
    add("--write-baseline", metavar="FILE", help="accept all of today's findings in FILE")
    add(
        "--index-chars",
        metavar="N",
        type=parse_whole,
        help=f"room for your skills in a listing of limited size (default: {', '.join(rooms)})",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    config, book = load_config(args.config), rulebook()
    in_use = [] if args.host or args.folders else hosts_in_use(book, config, args.profile)
    host, *others = in_use or [args.host or book.default.host]
    rules = book.by_host[host]
    if args.index_chars is not None and (rules.index_chars is None or args.index_chars < 1):
        limited = one_of([name for name, each in book.by_host.items() if each.index_chars])
        raise UsageError(f"--index-chars takes a number above 0, with --host {limited}")
    profiles = roots_to_audit(book, rules, args.folders, args.profile)
    report = audit(rules, profiles, config, args.index_chars)
    if args.write_baseline:
        baseline.write(args.write_baseline, report)
        print(f"Wrote {plain(args.write_baseline)}.", file=sys.stderr)
    if accepted := args.write_baseline or args.baseline:
        baseline.apply(accepted, report)
    # `skilld audit | head` must still fail a build.
    with suppress(BrokenPipeError):
        if args.json:
            print_json(render.as_json(report))
        else:
            limit = SHOWN_ON_A_TERMINAL if sys.stdout.isatty() and not args.all else None
            with_style = args.style or args.all or args.strict
            print(*render.as_text(report, rules, args.all, limit, with_style), sep="\n")
    warn([f"There are more skills: audit them with --host {other}." for other in others])
    return int(any(entry.findings if args.strict else entry.overflows for entry in report.entries))
