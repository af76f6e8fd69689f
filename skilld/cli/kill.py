"""`skilld kill`: stop runs, and everything under them."""

import argparse

from skilld.cli.live.remote import Remote, run_word
from skilld.cli.options import RUN_HELP
from skilld.cli.shared import pauses
from skilld.config import fits
from skilld.errors import SkilldError, UsageError
from skilld.protocol.status import RunStatus
from skilld.text import plain


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Example: skilld kill --origin cron --profile ops"
    parser.add_argument("runs", nargs="*", metavar="RUN", help=RUN_HELP)
    pauses.add_filters(parser)
    for name in ("skill", "host"):
        parser.add_argument(f"--{name}", metavar="NAME", help=f"only this {name}'s; takes a glob")


def run(args: argparse.Namespace) -> int:
    others = {name: getattr(args, name) for name in ("skill", "host") if getattr(args, name)}
    filters = pauses.filters(args) | others
    if bool(args.runs) == bool(filters):
        raise UsageError("name the runs to stop, or else give filters such as --origin cron")
    with Remote(args.socket) as remote:
        # All are looked up first, so that a mistyped one stops nothing.
        targets = [remote.live(run_word(text)) for text in args.runs]
        for target in {run.run: run for run in targets or _matching(remote, filters)}.values():
            print(plain(remote.kill(target)))
    return 0


def _matching(remote: Remote, filters: dict[str, str]) -> list[RunStatus]:
    """The live runs that fit, less those that a kill reaches through a parent that fits too."""
    runs = {
        run.run: run
        for run in remote.status().runs
        if all(fits(getattr(run, name), glob) for name, glob in filters.items())
    }
    if not runs:
        raise SkilldError("no live run matches those filters. `skilld ps` lists them.")
    return [run for run in runs.values() if run.parent not in runs]
