"""Streams ledger lines out of plain and compressed files. A bad line is counted, never fatal."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from skilld.errors import SkilldError
from skilld.ledger.archive import compressed, rotated_names
from skilld.locations import LEDGER_NAME
from skilld.model import LEDGER_VERSION, BudgetField, Origin, Record
from skilld.text import counted, plain

MAX_LINE_BYTES: Final = 1 << 20
# Small enough for a batch's objects to stay in the processor's cache.
CHUNK_BYTES: Final = 1 << 18
_MAX_FAULT_CHARS: Final = 120

Count = Annotated[int, Meta(ge=0, le=10**18)]
Dollars = Annotated[float, Meta(ge=0, le=10**15)]
Advance = Callable[[int], object]


class Line(Record, gc=False):
    """A record as it is read: `t` is parsed, and only the first eight fields are required."""

    t: Annotated[datetime, Meta(tz=True)]  # type: ignore[assignment]
    tokens: Count
    tool_calls: Count
    wall_ms: Count
    budget_field: BudgetField | None = None
    run: str = ""
    parent: str | None = None
    profile: str = "default"
    v: Annotated[int, Meta(le=LEDGER_VERSION)] = LEDGER_VERSION
    origin: Origin = "interactive"
    wait_ms: Count = 0
    cost_usd: Dollars | None = None
    model_calls: Count = 0
    input_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    output_tokens: Count = 0
    unpriced_calls: Count = 0
    hour_cache_write_tokens: Count = 0
    input_usd: Dollars = 0.0
    cache_read_usd: Dollars = 0.0
    cache_write_usd: Dollars = 0.0
    output_usd: Dollars = 0.0
    assumed_usd: Dollars = 0.0
    subscription_calls: Count = 0
    subscription_usd: Dollars = 0.0
    would_save_tokens: Count = 0
    would_save_usd: Dollars = 0.0


@dataclass
class Skipped:
    """The lines that a reader passed over."""

    damaged: int = 0
    newer: int = 0
    first_fault: str = field(default="", compare=False)

    def note_damage(self, fault: object) -> None:
        self.damaged += 1
        self.first_fault = self.first_fault or plain(str(fault)[:_MAX_FAULT_CHARS])

    def absorb(self, other: "Skipped") -> None:
        self.damaged += other.damaged
        self.newer += other.newer
        self.first_fault = self.first_fault or other.first_fault

    def warnings(self) -> list[str]:
        endings = (
            (self.damaged, f"that could not be read (first: {self.first_fault})"),
            (self.newer, "in a newer format; upgrade skilld to include them"),
        )
        return [
            f"skipped {counted(count, 'ledger line')} {ending}"
            for count, ending in endings
            if count
        ]


class _Versioned(Struct):
    v: int


# Not strict, because other tools write 9100 back as 9100.0.
_decode_lines = msgspec.json.Decoder(Line, strict=False).decode_lines
_UNREADABLE: Final = (msgspec.DecodeError, ValueError, RecursionError)
_BROKEN_GZIP: Final = (gzip.BadGzipFile, EOFError, zlib.error)
_GZIP_MAGIC: Final = b"\x1f\x8b"


def read_ledger(state: Path, skipped: Skipped, advance: Advance | None = None) -> Iterator[Line]:
    """Every line in a state folder, in the order written, even if the daemon rotates meanwhile."""
    with snapshot(state) as (rotated, current):
        for path in rotated:
            for batch in read_batches(path, skipped, advance):
                yield from batch
        for batch in _batches(current, skipped, advance) if current else ():
            yield from batch


@contextmanager
def snapshot(state: Path) -> Iterator[tuple[list[Path], BufferedReader | None]]:
    """The rotated files, and the current file that came directly after them, already open."""
    while True:
        with ExitStack() as stack:
            rotated, current = rotated_names(state), None
            with naming_failures(state / LEDGER_NAME), suppress(FileNotFoundError):
                current = stack.enter_context((state / LEDGER_NAME).open("rb"))
            if rotated == rotated_names(state):
                yield rotated, current
                return


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SkilldError(f"cannot read {path}: {error.strerror}") from error


def read_batches(
    path: Path,
    skipped: Skipped,
    advance: Advance | None = None,
    span: range | None = None,
) -> Iterator[list[Line]]:
    """One file's lines, some hundreds at a time; with `span`, those that start in those bytes.

    `advance` is told of each stretch of the file that has been read, in bytes as stored.
    """
    with naming_failures(path), open_file(path) as file:
        yield from _batches(file, skipped, advance, span)


def open_file(path: Path) -> BufferedReader:
    """Open a ledger file, or what it has been compressed to since it was listed."""
    try:
        return path.open("rb")
    except FileNotFoundError:
        return compressed(path).open("rb")


def is_compressed(file: BufferedReader) -> bool:
    return file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)


def decode(chunk: bytes, skipped: Skipped) -> list[Line]:
    """Decode whole lines, leaving out and counting the bad ones."""
    try:
        return _decode_lines(chunk)
    except _UNREADABLE:
        return [line for text in chunk.splitlines() for line in _decode_one(text, skipped)]


def _decode_one(text: bytes, skipped: Skipped) -> list[Line]:
    # A power cut can leave zeros before an intact line, and an editor a byte order mark.
    text = text.lstrip(b"\0").removeprefix(codecs.BOM_UTF8)
    try:
        return _decode_lines(text)
    except _UNREADABLE as error:
        fault = str(error).replace("$[0]", "$")
    with suppress(*_UNREADABLE):
        if msgspec.json.decode(text, type=_Versioned).v > LEDGER_VERSION:
            skipped.newer += 1
            return []
    skipped.note_damage(fault)
    return []


def _batches(
    file: BufferedReader, skipped: Skipped, advance: Advance | None, span: range | None = None
) -> Iterator[list[Line]]:
    if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise SkilldError(f"{file.name} is in UTF-16; save it as UTF-8")
    told = 0 if span is None else span.start
    for chunk in chunks(file, skipped, span):
        yield decode(chunk, skipped)
        if advance and file.seekable():
            advance(file.tell() - told)
            told = file.tell()


def chunks(file: BufferedReader, skipped: Skipped, span: range | None = None) -> Iterator[bytes]:
    """The file's text, unpacked if need be and cut at line ends."""
    try:
        yield from _cut(gzip.GzipFile(fileobj=file) if is_compressed(file) else file, skipped, span)
    except _BROKEN_GZIP as error:
        skipped.note_damage(f"{file.name} is lost from here on: {error}")


def _cut(stream: BufferedIOBase, skipped: Skipped, span: range | None) -> Iterator[bytes]:
    if span is not None and span.start:
        stream.seek(span.start - 1)
        _skip_line(stream)
    unfinished = b""
    # `read1` hands over what a broken gzip file still yields, where `read` would drop it.
    while block := stream.read1(_room(stream, span)):
        if whole := block.rfind(b"\n") + 1:
            yield unfinished + memoryview(block)[:whole]
            unfinished = b""
        unfinished += block[whole:]
        if len(unfinished) > MAX_LINE_BYTES:
            skipped.note_damage(f"longer than {MAX_LINE_BYTES:,} bytes")
            _skip_line(stream)
            unfinished = b""
    if unfinished:
        yield unfinished + stream.readline(MAX_LINE_BYTES)


def _room(stream: BufferedIOBase, span: range | None) -> int:
    return CHUNK_BYTES if span is None else max(0, min(CHUNK_BYTES, span.stop - stream.tell()))


def _skip_line(stream: BufferedIOBase) -> None:
    while (part := stream.readline(CHUNK_BYTES)) and not part.endswith(b"\n"):
        pass
