"""One import from start to end."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from skilld.config import Config
from skilld.errors import SkilldError
from skilld.history.counted import CLAIMS_NAME, Counted
from skilld.history.destination import open_destination
from skilld.history.loops import Loops
from skilld.history.player import Player
from skilld.history.policies import Policies
from skilld.history.reading import Skipped
from skilld.history.sessions import History, Session, turn_trees
from skilld.history.turns import Turn
from skilld.ledger import reader
from skilld.model import Record, Spend
from skilld.pricing.prices import Prices


@dataclass
class Added:
    """What an import put in the ledger."""

    runs: int = 0
    spend: Spend = field(default_factory=Spend)
    skills: set[str] = field(default_factory=set)
    unpriced_models: set[str] = field(default_factory=set)
    loops: Loops = field(default_factory=Loops)
    estimated: bool = False
    first: str = ""
    last: str = ""

    def count(self, line: Record) -> None:
        self.runs += line.source == "import"
        self.spend.add(spend := line.spend())
        self.first, self.last = min(self.first or line.t, line.t), max(self.last, line.t)
        self.estimated = self.estimated or line.estimated
        if line.skill:
            self.skills.add(line.skill)
        for model, part in (line.models or {line.model or "": spend}).items():
            if model and part.unpriced_calls:
                self.unpriced_models.add(model)


class Import:
    """The history of one host at one place. Making it only lists the sessions there."""

    def __init__(self, host: str, history: History, place: Path | None = None) -> None:
        self.host, self.place = host, place or history.default_place()
        self.skipped, self.added = Skipped(), Added()
        self.sessions = list(history.sessions(self.place, self.skipped))

    @property
    def has_history(self) -> bool:
        return bool(self.sessions or self.skipped.has_database or self.skipped.failures)

    def run(
        self,
        config: Config,
        state: Path,
        socket: str | None,
        advance: Callable[[int], object] = lambda _: None,
    ) -> None:
        """Add what the ledger lacks. It may be interrupted anywhere, and simply run again.

        `advance` is told of each session.
        """
        since_ms = time.time_ns() // 1_000_000
        try:
            with (
                open_destination(state, socket) as destination,
                closing(Counted(state, destination.busy_lanes, since_ms, self.skipped)) as counted,
            ):
                counted.enter(self._ledger_lines(state))
                prices = Prices(state, config.prices)
                prices.prepare()
                player = Player(self.host, Policies(config), prices)
                destination.write(self._new_lines(player, counted, advance))
        except sqlite3.Error as error:
            raise SkilldError(
                f"cannot use {state / CLAIMS_NAME}: {error}. Free some space if the disk is full, "
                "or delete the file if it is damaged, and import again"
            ) from None
        except OSError as error:
            raise SkilldError(f"cannot import into {state}: {error.strerror}") from None

    def _new_lines(
        self, player: Player, counted: Counted, advance: Callable[[int], object]
    ) -> Iterator[Record]:
        def turns_of(session: Session) -> Iterable[Turn]:
            advance(1)
            return session.turns(self.host, counted, self.skipped)

        for tree in turn_trees(self.sessions, turns_of):
            looping = []
            for turn, lines in player.play(tree):
                for line in counted.missing(turn, lines):
                    self.added.count(line)
                    if line.would_stop:
                        looping.append(line)
                    yield line
            self.added.loops.add(looping)

    def _ledger_lines(self, state: Path) -> Iterator[reader.Line]:
        unread = reader.Skipped()
        lines = reader.read_ledger(state, unread)
        yield from (line for line in lines if line.lane and line.lane.startswith(f"{self.host}:"))
        if unread.newer:
            raise SkilldError(
                "the ledger has lines in a newer format, so what it already holds cannot be told; "
                "upgrade skilld"
            )
