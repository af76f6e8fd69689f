"""Where imported lines go: straight into the ledger, or through the daemon that holds it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct

from skilld.client.connection import Connection
from skilld.daemon.store import Entry
from skilld.errors import SkilldError
from skilld.ledger import journal
from skilld.ledger.locks import StateBusyError, exclusive, open_ledger, prepare_state
from skilld.locations import SPOOL_NAME, SPOOL_SUFFIXES
from skilld.model import Record

# Far below the daemon's limit for a request, so that an import never holds up an agent for long.
BATCH_BYTES: Final = 1 << 17
DAEMON_PATIENCE_SECONDS: Final = 60
LOCK_NAME: Final = "import.lock"


class Destination(NamedTuple):
    append: Callable[[list[bytes]], object]
    # Their usage is on its way to the ledger, in a live run or in the spool.
    busy_lanes: set[str]

    def write(self, records: Iterable[Record]) -> None:
        batch: list[bytes] = []
        size = 0
        for record in records:
            batch.append(msgspec.json.encode(record))
            size += len(batch[-1])
            if size >= BATCH_BYTES:
                self.append(batch)
                batch, size = [], 0
        if batch:
            self.append(batch)


class _InLane(Struct):
    lane: str = ""


class _Spooled(_InLane):
    """A line of the spool. That of a turn has its lane in the turn's statement."""

    turn: _InLane | None = None


@contextmanager
def open_destination(state: Path, socket: str | None) -> Iterator[Destination]:
    prepare_state(state)
    with ExitStack() as stack:
        # Two imports at once would each find the same history missing.
        busy = SkilldError(f"another import into {state} is running; wait for it")
        stack.enter_context(exclusive(state / LOCK_NAME, busy))
        # Usage moves from the spool to the ledger, so it is looked for in that order.
        spooled = set(_spooled_lanes(state))
        try:
            ledger = stack.enter_context(open_ledger(state))
        except StateBusyError:
            daemon = stack.enter_context(Connection(socket, DAEMON_PATIENCE_SECONDS))
            daemon.hello()
            live = {run.get("lane", "") for run in daemon.call("status")["runs"]}
            destination = Destination(lambda lines: _send(daemon, lines), spooled | live)
        else:
            destination = Destination(
                lambda lines: ledger.append(b"\n".join([*lines, b""])),
                spooled | _journaled_lanes(state),
            )
        yield destination


def _send(daemon: Connection, lines: list[bytes]) -> None:
    daemon.call("import", records=[msgspec.json.decode(line) for line in lines])


def _journaled_lanes(state: Path) -> set[str]:
    """The lanes of a stopped daemon's live runs and unwritten lines, which it has yet to record."""
    live: dict[str, str] = {}
    unsynced: list[str] = []
    for entry in journal.read(state / journal.JOURNAL_NAME, Entry):
        del unsynced[: entry.mark.lines if entry.mark else 0]
        unsynced += (msgspec.json.decode(line, type=_InLane).lane for line in entry.lines)
        for run_id, run in entry.state.runs.items() if entry.state else ():
            if run is None or run.state == "done":
                live.pop(run_id, None)
            else:
                live[run_id] = run.lane
    return {*live.values(), *unsynced}


def _spooled_lanes(state: Path) -> Iterator[str]:
    for path in (state / SPOOL_NAME).glob("*"):
        if path.suffix not in SPOOL_SUFFIXES or not path.is_file():
            continue
        try:
            records = msgspec.json.Decoder(_Spooled).decode_lines(path.read_bytes())
        except (FileNotFoundError, msgspec.DecodeError, ValueError, RecursionError):
            continue
        yield from ((record.turn or record).lane for record in records)
