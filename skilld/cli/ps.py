"""`skilld ps`: the live runs, as a tree."""

import argparse

from skilld import tables
from skilld.cli.live import columns
from skilld.cli.live.remote import Remote
from skilld.cli.live.snapshot import Snapshot, matcher, words_of
from skilld.cli.options import add_json
from skilld.cli.shared.output import output_width, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="keep runs with each word in their id, names, state, origin, tier or reason",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    with Remote(args.socket) as remote:
        runs = remote.status().runs
    matches = matcher(" ".join(args.words))
    # A filter keeps no ancestors here: a script may be about to kill whatever is listed.
    snapshot = Snapshot(runs)
    entries = [e for e in snapshot.entries.values() if matches(words_of(e.status))]
    entries = entries if args.words else snapshot.tree()
    if args.json:
        print_json([entry.status for entry in entries])
    elif entries:
        print(*tables.fitted(columns.PS, entries, output_width()), sep="\n")
    else:
        print("No live run matches." if runs else "No runs are live.")
    return 0
