"""One import from start to end, and its summary."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from skilld.config import Config
from skilld.errors import SkilldError
from skilld.history.books import CLAIMS_NAME, Books
from skilld.history.claude_code import ClaudeCodeHistory
from skilld.history.destination import open_destination
from skilld.history.hermes import HermesHistory
from skilld.history.policies import Policies
from skilld.history.recorder import Recorder
from skilld.history.spends import spend_of
from skilld.history.turns import Passed
from skilld.ledger.reader import Skipped, read_ledger
from skilld.model import Record, Spend
from skilld.pricing.prices import Prices

History = ClaudeCodeHistory | HermesHistory
HISTORIES: Final[dict[str, type[History]]] = {
    "claude-code": ClaudeCodeHistory,
    "hermes": HermesHistory,
}


@dataclass
class Added:
    """What an import put in the ledger."""

    runs: int = 0
    spend: Spend = field(default_factory=Spend)
    skills: set[str] = field(default_factory=set)
    unpriced_models: set[str] = field(default_factory=set)
    estimated: bool = False
    first: str = ""
    last: str = ""

    def count(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self.runs += record.source == "import"
            self.spend.add(spend := spend_of(record))
            self.first, self.last = min(self.first or record.t, record.t), max(self.last, record.t)
            self.estimated = self.estimated or record.estimated
            if record.skill:
                self.skills.add(record.skill)
            for model, part in (record.models or {record.model or "": spend}).items():
                if model and part.unpriced_calls:
                    self.unpriced_models.add(model)
            yield record


def import_history(
    history: History,
    passed: Passed,
    config: Config,
    state: Path,
    socket: str | None,
    advance: Callable[[int], object],
) -> Added:
    """Add what the ledger lacks. It may be interrupted anywhere, and simply run again."""
    added, since_ms = Added(), time.time_ns() // 1_000_000
    try:
        with (
            open_destination(state, socket) as destination,
            closing(Books(state, destination.busy_lanes, since_ms)) as books,
        ):
            _enter_ledger(books, state, history.host)
            prices = Prices(state, config.prices)
            prices.prepare()
            recorder = Recorder(books, prices, Policies(config), passed)
            records = (
                record
                for turn in history.turns(books, advance)
                for record in recorder.records(turn)
            )
            destination.write(added.count(records))
    except sqlite3.Error as error:
        raise SkilldError(
            f"cannot use {state / CLAIMS_NAME}: {error}. Free some space if the disk is full, "
            "or delete the file if it is damaged, and import again"
        ) from None
    except OSError as error:
        raise SkilldError(f"cannot import into {state}: {error.strerror}") from None
    return added


def _enter_ledger(books: Books, state: Path, host: str) -> None:
    skipped = Skipped()
    lines = read_ledger(state, skipped)
    books.enter(line for line in lines if line.lane and line.lane.startswith(f"{host}:"))
    if skipped.newer:
        raise SkilldError(
            "the ledger has lines in a newer format, so what it already holds cannot be told; "
            "upgrade skilld"
        )
