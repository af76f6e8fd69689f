"""The daemon's log, which never makes it wait for a reader."""

import contextlib
import logging
import os
import queue
import stat
import threading
from collections.abc import Iterator
from typing import Final

STDERR: Final = 2
MAX_WAITING_LINES: Final = 1000
EXIT_PATIENCE_SECONDS: Final = 1


class _Log(logging.Handler):
    """Writes to a file at once, and to a pipe, socket or terminal from a thread.

    Standard error cannot be made non-blocking instead: other processes share that setting.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._dropped_lines = 0
        self._writer: threading.Thread | None = None
        with contextlib.suppress(OSError):
            if not stat.S_ISREG(os.fstat(STDERR).st_mode):
                self._writer = threading.Thread(target=self._write_waiting, daemon=True)
                self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._writer is None:
            _write(self.format(record))
        elif self._waiting.qsize() >= MAX_WAITING_LINES:
            self._dropped_lines += 1
        else:
            self._admit_gap()
            self._waiting.put(self.format(record))

    def finish(self) -> None:
        if self._writer is not None:
            self._admit_gap()
            self._waiting.put(None)
            self._writer.join(EXIT_PATIENCE_SECONDS)

    def _admit_gap(self) -> None:
        if self._dropped_lines:
            self._waiting.put(f"skilld: Dropped {self._dropped_lines} log lines that nobody read.")
            self._dropped_lines = 0

    def _write_waiting(self) -> None:
        for line in iter(self._waiting.get, None):
            _write(line)


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    handler = _Log()
    logging.basicConfig(format="skilld: %(message)s", level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    try:
        yield
    finally:
        handler.finish()
        logging.root.removeHandler(handler)


def _write(line: str) -> None:
    text = f"{line}\n".encode(errors="backslashreplace")
    # The log may be on the very disk whose fullness it reports.
    with contextlib.suppress(OSError):
        while text:
            text = text[os.write(STDERR, text) :]
