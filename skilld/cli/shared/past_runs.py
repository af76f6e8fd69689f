"""Reads the past runs that `suggest` and `replay` work on."""

import argparse
from pathlib import Path
from typing import Final

from skilld import locations
from skilld.cli.shared.output import warn
from skilld.cli.shared.progress import Progress
from skilld.cli.shared.selection import priced, query_from
from skilld.config import Config
from skilld.history.run_trees import RunTrees, read_trees
from skilld.ledger.reader import Skipped
from skilld.report.scan import stored_bytes

NO_RUNS: Final = "No past runs match. `skilld import HOST` adds your past conversations."


def read_past(args: argparse.Namespace, config: Config) -> RunTrees:
    state, query = Path(locations.state_folder(args.state)), query_from(args, config)
    skipped = Skipped()
    with Progress("Reading the ledger", stored_bytes([state]) if state.is_dir() else 0) as progress:
        trees = read_trees(state, priced(query, args, config), skipped, progress.advance)
    warn(skipped.warnings())
    return trees
