"""Reads ledger files into one tally, on several cores when there is much to read."""

import os
import signal
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Final, NamedTuple

from skilld.errors import SkilldError
from skilld.ledger.archive import compressed, ledger_files, rotated_names
from skilld.ledger.reader import (
    Advance,
    Line,
    Skipped,
    is_compressed,
    naming_failures,
    open_file,
    read_batches,
)
from skilld.report.overlap import Overlap
from skilld.report.query import Query
from skilld.report.tally import Tally

PIECE_BYTES = 16 << 20
MAX_WORKERS: Final = 8
# About how much gzip shrinks a ledger, to judge how much work a compressed file is.
_COMPRESSION_RATIO: Final = 8
_workers_query: Query


class _Piece(NamedTuple):
    path: Path
    span: range | None
    stored_bytes: int


def scan(sources: Sequence[Path], query: Query, advance: Advance | None = None) -> Tally:
    """Add up `sources`, each a file or a state folder. Several may overlap."""
    if query.concerns("job", "conversation"):
        query.owners.trace_subagents(partial(_read_again, sources))
    while True:
        folders = [source for source in sources if source.is_dir()]
        rotated = [rotated_names(folder) for folder in folders]
        try:
            tally = (_merge if len(sources) > 1 else _spread)(sources, query, advance)
        except SkilldError:
            if rotated == [rotated_names(folder) for folder in folders]:
                raise
            continue
        # A rotation in mid-read puts another file under the current one's name: start over.
        if rotated == [rotated_names(folder) for folder in folders]:
            return tally


def stored_bytes(sources: Sequence[Path]) -> int:
    return sum(_size(path) for source in sources for path in _files(source))


def _read_again(sources: Sequence[Path]) -> Iterator[list[Line]]:
    for source in sources:
        for path in _files(source):
            if _can_reread(path):
                yield from read_batches(path, Skipped())


def _can_reread(path: Path) -> bool:
    """Whether it can be read twice. A pipe cannot, nor on macOS a file behind /dev/stdin."""
    return path.is_file() and path.parent not in (Path("/dev"), Path("/dev/fd"))


def _files(source: Path) -> list[Path]:
    with naming_failures(source):
        return ledger_files(source) if source.is_dir() else [source]


def _size(path: Path) -> int:
    with naming_failures(path):
        try:
            return path.stat().st_size
        except FileNotFoundError:
            return compressed(path).stat().st_size


def _merge(sources: Sequence[Path], query: Query, advance: Advance | None) -> Tally:
    tally, overlap = Tally(), Overlap()
    for source in sources:
        files = (read_batches(path, tally.skipped, advance) for path in _files(source))
        tally.add(overlap.unseen(chain.from_iterable(files)), query)
    tally.duplicates = overlap.duplicates
    return tally


def _spread(sources: Sequence[Path], query: Query, advance: Advance | None) -> Tally:
    pieces = [piece for source in sources for path in _files(source) for piece in _pieces(path)]
    work = sum(piece.stored_bytes * (1 if piece.span else _COMPRESSION_RATIO) for piece in pieces)
    workers = min(_cores(), MAX_WORKERS, len(pieces), work // PIECE_BYTES)
    tally = Tally()
    if workers < 2:
        files = (read_batches(path, tally.skipped, advance, span) for path, span, _ in pieces)
        tally.add(chain.from_iterable(files), query)
        return tally
    for piece, part in zip(pieces, _in_parallel(pieces, query, workers), strict=True):
        tally.absorb(part, query)
        if advance:
            advance(piece.stored_bytes)
    return tally


def _pieces(path: Path) -> list[_Piece]:
    if not _can_reread(path):
        return [_Piece(path, None, 0)]
    with naming_failures(path), open_file(path) as file:
        size = os.fstat(file.fileno()).st_size
        if is_compressed(file):
            return [_Piece(path, None, size)]
    spans = [range(at, min(at + PIECE_BYTES, size)) for at in range(0, size, PIECE_BYTES)]
    return [_Piece(path, span, len(span)) for span in spans]


def _in_parallel(pieces: list[_Piece], query: Query, workers: int) -> Iterator[Tally]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    try:
        # Forked, because `Lineage` needs every worker to hash a string alike.
        pool = ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (query,))
    except (OSError, NotImplementedError):
        # Some sandboxes have no semaphores.
        yield from map(partial(_tally, query), pieces)
        return
    try:
        with pool:
            yield from pool.map(_tally_in_worker, pieces)
    except BrokenProcessPool:
        raise SkilldError("a process reading the ledger was killed; is memory short?") from None


def _start_worker(query: Query) -> None:
    """The query comes with the fork, since its caches cannot be pickled."""
    global _workers_query
    _workers_query = query
    _end_with_parent()


def _tally_in_worker(piece: _Piece) -> Tally:
    return _tally(_workers_query, piece)


def _end_with_parent() -> None:
    """End a worker when its parent is killed, or it would wait for more work for ever."""
    from multiprocessing import parent_process
    from threading import Thread

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


def _tally(query: Query, piece: _Piece) -> Tally:
    tally = Tally()
    tally.add(read_batches(piece.path, tally.skipped, span=piece.span), query)
    return tally


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
