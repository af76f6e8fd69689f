"""`skilld resume`: lift pauses."""

import argparse

from skilld.cli.live.remote import Remote
from skilld.cli.shared import pauses
from skilld.cli.shared.output import print_lines


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no flag it lifts every pause, and otherwise those that name the same."
    pauses.add_filters(parser)


def run(args: argparse.Namespace) -> int:
    with Remote(args.socket) as remote:
        before = remote.call(pauses.Pauses, "status").pauses
        left = remote.call(pauses.Pauses, "resume", **pauses.filters(args)).pauses
    lines = [f"Resumed {rule.spelled}." for rule in before if rule not in left]
    lines = lines or ["No pause names that." if left else "Nothing was paused."]
    print_lines(lines + [f"Still paused: {rule.spelled}." for rule in left])
    return 0
