"""What `setup` is going to change, in steps that can fail apart from each other."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from skilld.cli.shared.output import complain, print_lines
from skilld.errors import SkilldError


class Step(NamedTuple):
    """`intent` says what will change. `take` changes it, and says what it did."""

    subject: str
    intent: list[str]
    take: Callable[[], Iterable[str]]


@dataclass
class Plan:
    """`remarks` are about what stays as it is, and `failed` has the subjects that went wrong."""

    steps: list[Step] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    @contextmanager
    def attempt(self, subject: str) -> Iterator[None]:
        """A failure within it is told at once, and the rest of the set-up goes on."""
        try:
            yield
        except (SkilldError, OSError) as error:
            self.failed.append(subject)
            complain(f"{subject}: {error}".splitlines())

    def lines(self) -> Iterator[str]:
        yield from self.remarks
        yield from [""] if self.remarks else []
        yield "Setup will:" if self.steps else "There is nothing to change."
        for number, step in enumerate(self.steps, 1):
            first, *details = step.intent
            yield f"  {number}. {first}"
            yield from (f"       {line}" for line in details)

    def carry_out(self) -> None:
        for step in self.steps:
            with self.attempt(step.subject):
                print_lines(step.take())
