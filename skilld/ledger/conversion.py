"""Turns a line that was read back into the record that was written."""

from msgspec import structs

from skilld.ledger.reader import Line
from skilld.model import Record
from skilld.timestamps import timestamp


def as_record(line: Line) -> Record:
    return Record(**{**structs.asdict(line), "t": timestamp(line.t.timestamp())})
