"""A change to one of the user's files, and its reverse."""

import contextlib
import difflib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from skilld.errors import SkilldError, UsageError

MAX_BYTES = 8 << 20


class Edit(ABC):
    """Works on the file's content, which is empty for no file, and writes nothing itself.

    Each of one host's edits needs a `note_name` of its own.
    """

    def __init__(self, path: Path, note_name: str = "undo.json") -> None:
        self.path, self.note_name = path, note_name

    @abstractmethod
    def added(self, content: bytes) -> bytes:
        """The file with skilld's entries, unchanged if it has them. A UsageError refuses."""

    @abstractmethod
    def removed(self, content: bytes) -> bytes:
        """The file without skilld's entries, unchanged if it has none."""

    def describe(self, before: bytes, after: bytes) -> list[str]:
        """The change, for a dry run. It has no context lines, which could hold an API key."""
        old, new = (content.decode().splitlines() for content in (before, after))
        diff = list(difflib.unified_diff(old, new, n=0, lineterm=""))
        return [line for line in diff[2:] if not line.startswith("@@")]

    def read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except FileNotFoundError:
            return b""
        if len(content) > MAX_BYTES:
            raise UsageError(f"over {MAX_BYTES >> 20} MiB, which no settings file is")
        return content


@contextlib.contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Make whatever goes wrong with a file an error that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise UsageError(f"{path}: not UTF-8. Save it as UTF-8.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except OSError as error:
        raise SkilldError(f"{error.filename or path}: {error.strerror}") from None
