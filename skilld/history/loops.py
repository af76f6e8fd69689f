"""The past turns that were loops, and what they spent after the point of being stopped."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Final

from msgspec import Struct

from skilld.figures import dollars
from skilld.model import Record
from skilld.text import counted

MAX_LISTED: Final = 1000
UNEXPLAINED: Final = "Its turn had stopped bringing anything new."
_ADVICE: Final = " Stop and hand in what you have."


class Loop(Struct):
    """One turn, with its subagents. `tokens` and `cost_usd` came after the stop."""

    run: str
    t: str
    conversation: str | None
    job: str | None
    project: str | None
    message: str
    tokens: int
    cost_usd: float


class Loops:
    """Counts them all, and lists the costliest."""

    def __init__(self) -> None:
        self.count, self.tokens, self.cost_usd = 0, 0, 0.0
        self._heap: list[tuple[float, int, int, Loop]] = []

    def add(self, lines: Iterable[Record]) -> None:
        """Take in the lines of one turn and its subagents, whose `t` is text."""
        looping = [line for line in lines if line.would_stop == "loop"]
        if not looping:
            return
        first = max(looping, key=lambda line: (line.message is not None, line.parent is None))
        message = without_advice(first.message or UNEXPLAINED)
        whose = first.conversation or first.lane, first.job, first.project
        tokens = sum(line.would_save_tokens for line in looping)
        cost_usd = round(sum(line.would_save_usd for line in looping), 9)
        loop = Loop(first.run, first.t, *whose, message, tokens, cost_usd)
        self.count += 1
        self.tokens += tokens
        self.cost_usd += cost_usd
        heapq.heappush(self._heap, (cost_usd, tokens, self.count, loop))
        if len(self._heap) > MAX_LISTED:
            heapq.heappop(self._heap)

    def costliest(self) -> list[Loop]:
        return [loop for *_, loop in sorted(self._heap, reverse=True)]

    def describe(self, top: int) -> Iterator[str]:
        """Nothing if there are none. With a `top` of 0, all that are listed."""
        if not self.count:
            return
        yield (
            f"{counted(self.count, 'turn')} went in a loop, and spent "
            f"{_amount(self.tokens, self.cost_usd)} after the point where skilld stops one:"
        )
        shown = self.costliest()[: top or None]
        for loop in shown:
            whose = " ".join(filter(None, (loop.job or loop.project, loop.conversation)))
            yield f"  {loop.t[:16]}Z  {_amount(loop.tokens, loop.cost_usd)}  {whose or loop.run}"
            yield f"    {loop.message}"
        if len(shown) < self.count:
            yield f"  and {self.count - len(shown):,} more"


def without_advice(message: str) -> str:
    """The kernel's message, without what it tells the model to do."""
    return message.partition(_ADVICE)[0]


def _amount(tokens: int, cost_usd: float) -> str:
    return dollars(cost_usd) if cost_usd else counted(tokens, "token")
