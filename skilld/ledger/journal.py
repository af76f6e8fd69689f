"""The journal file: a header with its version, then one line for each commit."""

import contextlib
import os
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Final, TypeVar

import msgspec

from skilld.errors import SkilldError
from skilld.ledger.appender import Appender

JOURNAL_NAME: Final = "journal.jsonl"
JOURNAL_VERSION: Final = 1
FORMAT: Final = "skilld-journal"

Entry = TypeVar("Entry")


class Header(msgspec.Struct):
    format: str
    v: int


class _Frame(msgspec.Struct):
    crc: int
    entry: msgspec.Raw


def frame(entry: bytes) -> bytes:
    """An entry's line, with a checksum, since damage that is valid JSON would be believed."""
    return b'{"crc":%d,"entry":%b}\n' % (zlib.crc32(entry), entry)


def read(path: Path, entry_type: type[Entry]) -> Iterator[Entry]:
    """Every whole entry. A last line that a crash cut short was never acknowledged.

    Raises:
        SkilldError: the file is damaged or newer. It is left as it is.
    """
    decoder = msgspec.json.Decoder(entry_type)
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        number = 1
        try:
            _check(path, msgspec.json.decode(file.readline(), type=Header))
            for line in file:
                number += 1
                if line.endswith(b"\n"):
                    framed = msgspec.json.decode(line, type=_Frame)
                    if zlib.crc32(framed.entry) != framed.crc:
                        raise ValueError("its checksum does not match")
                    yield decoder.decode(framed.entry)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise _damaged(path, f"at line {number} ({error})") from None


def _damaged(path: Path, where: str) -> SkilldError:
    return SkilldError(
        f"{path} is damaged {where}, and was left untouched. Restore it from a backup, or move it "
        "away to start without its live runs and cap totals. The ledger is a separate file."
    )


def draft(path: Path, entries: list[bytes]) -> Appender:
    """A new journal beside the old one, synced, for `install` to put in its place."""
    name = path.with_suffix(".draft")
    name.unlink(missing_ok=True)
    journal = Appender(name)
    try:
        journal.append(msgspec.json.encode(Header(FORMAT, JOURNAL_VERSION)) + b"\n")
        for entry in entries:
            journal.append(entry)
        journal.sync()
    except OSError:
        discard(journal)
        raise
    return journal


def install(journal: Appender, path: Path, later_entries: bytes) -> None:
    try:
        journal.append(later_entries)
        os.replace(journal.path, path)
    except OSError:
        discard(journal)
        raise
    journal.path = path


def set_aside(path: Path) -> Path | None:
    """Rename what someone else put in the journal's place, which may be another daemon's state."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    return path.rename(path.with_name(f"journal-{time.time_ns()}.replaced"))


def discard(journal: Appender) -> None:
    journal.close()
    with contextlib.suppress(OSError):
        journal.path.unlink()


def _check(path: Path, header: Header) -> None:
    if header.format != FORMAT or header.v < 1:
        raise _damaged(path, "in its first line")
    if header.v > JOURNAL_VERSION:
        raise SkilldError(
            f"{path} has format {header.v}, from a newer skilld; this one reads up to "
            f"{JOURNAL_VERSION}. It was left untouched. Upgrade skilld, or use another --state."
        )
