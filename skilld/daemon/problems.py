"""What a part of the daemon cannot do just now, for `health` and the log."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from skilld.errors import SkilldError
from skilld.text import plain

log = logging.getLogger("skilld")


class Problems(dict[str, str]):
    """A sentence for each subject. It is logged when it begins and ends, not at every retry."""

    def report(self, subject: str, problem: str) -> None:
        if subject not in self:
            log.error("%s", plain(problem))
        self[subject] = problem

    def resolve(self, subject: str, news: str) -> None:
        if self.pop(subject, None) is not None:
            log.warning("%s", plain(news))


class WriteFailures(Problems):
    """The files in the state folder that cannot be written, and how many writes have failed."""

    def __init__(self, state: Path) -> None:
        self.count = 0
        self._state = state

    @contextlib.contextmanager
    def guard(self, what: str) -> Iterator[None]:
        try:
            yield
        except (OSError, SkilldError) as error:
            self.fail(what, error)
        else:
            self.mend(what)

    def fail(self, what: str, error: OSError | SkilldError) -> None:
        self.count += 1
        self.report(
            what,
            f"Cannot write the {what} in {self._state}: {cause_of(error)}. Agents go on, but what "
            "they do is kept only in memory until this is mended.",
        )

    def mend(self, what: str) -> None:
        if what in self:
            self.resolve(what, f"The {what} can be written again, and has caught up.")


def cause_of(error: OSError | SkilldError) -> str:
    """The error as a clause, with no full stop."""
    return (getattr(error, "strerror", None) or str(error)).removesuffix(".")
