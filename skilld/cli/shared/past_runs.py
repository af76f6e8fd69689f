"""Reads the past runs that `suggest` and `replay` work on."""

import argparse
from itertools import islice
from pathlib import Path
from typing import Final

from skilld import locations
from skilld.cli.shared.output import warn
from skilld.cli.shared.progress import Progress
from skilld.cli.shared.selection import query_from
from skilld.config import Config
from skilld.history.past import PastRun, roots_of
from skilld.ledger.reader import Skipped, read_ledger
from skilld.report.scan import stored_bytes

NO_RUNS: Final = "No past runs match. `skilld import HOST` adds your past conversations."
_LINES_AT_ONCE: Final = 1000


def read_past(args: argparse.Namespace, config: Config) -> list[PastRun]:
    state, query = Path(locations.state_folder(args.state)), query_from(args, config)
    if not state.is_dir():
        return []
    skipped = Skipped()
    with Progress("Reading the ledger", stored_bytes([state])) as progress:
        lines = read_ledger(state, skipped, progress.advance)
        batches = iter(lambda: list(islice(lines, _LINES_AT_ONCE)), [])
        roots = roots_of(line for batch in batches for line in query.select(batch))
    warn(skipped.warnings())
    return roots
