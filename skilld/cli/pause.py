"""`skilld pause`: hold matching work at its next checkpoint, until `skilld resume`."""

import argparse

from skilld.cli.live.remote import Remote
from skilld.cli.shared import pauses
from skilld.cli.shared.output import print_lines, warn
from skilld.model import PauseRule


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no flag it holds everything, also people's turns. It survives a restart."
    pauses.add_filters(parser)


def run(args: argparse.Namespace) -> int:
    with Remote(args.socket) as remote:
        remote.call(pauses.Pauses, "pause", **pauses.filters(args))
        is_observing = remote.connection.hello()["mode"] == "observe"
    rule = PauseRule(args.origin, args.profile, args.job).spelled
    print_lines([f"Paused {rule}, from its next call on. `skilld resume` lets it go."])
    if is_observing:
        warn(['nothing is held while skilld.toml has mode = "observe".'])
    return 0
