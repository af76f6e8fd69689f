"""Finds lines in the copies that another program, such as logrotate, has made of the ledger."""

import contextlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import Final

import msgspec

from skilld.ledger.reader import Skipped, chunks, open_file
from skilld.locations import LEDGER_NAME

# How long before it is looked for a copy may have been written. Older ones are not read.
COPY_SECONDS: Final = 60
MAX_LISTINGS: Final = 10


class _Line(msgspec.Struct):
    run: str = ""


def run_of(line: bytes) -> str:
    try:
        return msgspec.json.decode(line, type=_Line).run
    except (ValueError, msgspec.DecodeError, RecursionError):
        return ""


def copied_runs(state: Path, runs: set[str], unix_seconds: float) -> set[str] | None:
    """Which of `runs` are in a copy made about or after that time. None if there is no copy.

    A copy lies beside the ledger and starts with its name, as `accounting.jsonl.1.gz` does. If
    there is one, the ledger itself is read too: a cut can come just before a line is written.
    """
    with _open_copies(state, unix_seconds - COPY_SECONDS) as files:
        if not files:
            return None
        with open_file(state / LEDGER_NAME) as ledger:
            texts = (text for file in (*files, ledger) for text in chunks(file, Skipped()))
            return runs.intersection(run_of(line) for text in texts for line in text.splitlines())


@contextlib.contextmanager
def _open_copies(state: Path, since_seconds: float) -> Iterator[list[BufferedReader]]:
    """All at one moment, since the other program may still be renaming and compressing them."""
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_LISTINGS):
            stack.close()
            paths, files = _copies(state), []
            for path in paths:
                with contextlib.suppress(OSError):
                    if path.is_file() and path.stat().st_mtime >= since_seconds:
                        files.append(stack.enter_context(open_file(path)))
            if paths == _copies(state):
                break
        yield files


def _copies(state: Path) -> set[Path]:
    return set(state.glob(f"{LEDGER_NAME}?*"))
