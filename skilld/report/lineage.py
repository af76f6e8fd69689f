"""Works out what each skill's runs spent through the runs that they called.

A child's line usually comes before its sponsor's, but a detached child's or a late one comes any
time after. So the links are kept until all is read, as columns of 64-bit hashes, since a million
ids as strings would take over 100 MB. The hashes only agree within a process and its forks.
"""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import Final

from skilld.ledger.reader import Line
from skilld.model import to_nano_usd
from skilld.report.sums import Amount, lacks_price

# Far beyond what the daemon admits. It ends the walk where damaged lines form a loop.
MAX_ANCESTORS: Final = 64
_CHILDREN_AT_ONCE: Final = 131_072
_UNPRICED: Final = 1
_ESTIMATED: Final = 2


class Lineage:
    def __init__(self) -> None:
        self._runs, self._run_skills = array("q"), array("q")
        self._children, self._sponsors, self._skills = array("q"), array("q"), array("q")
        self._tokens, self._cost_usd, self._marks = array("q"), array("d"), array("b")

    def note(self, lines: list[Line], selected: list[Line]) -> None:
        """Only `selected` runs are credited, but with all that they called, selected or not."""
        runs = [line for line in selected if line.skill is not None and line.run]
        _extend(self._runs, [hash(line.run) for line in runs])
        _extend(self._run_skills, [hash(line.skill) for line in runs])
        if children := [line for line in lines if line.parent is not None]:
            # Most children hang directly from a turn, which is no skill and has none above it.
            turns = {line.run for line in lines if line.skill is None and line.parent is None}
            children = [line for line in children if line.parent not in turns or line.sponsor]
            self._note_children([line for line in children if _sponsor(line)])

    def _note_children(self, lines: list[Line]) -> None:
        _extend(self._children, [hash(line.run) for line in lines])
        _extend(self._sponsors, [hash(_sponsor(line)) for line in lines])
        _extend(self._skills, [hash(line.skill) for line in lines])
        _extend(self._tokens, [line.tokens for line in lines])
        _extend(self._cost_usd, [line.cost_usd or 0.0 for line in lines])
        _extend(self._marks, [lacks_price(x) * _UNPRICED + x.estimated * _ESTIMATED for x in lines])

    def absorb(self, other: "Lineage") -> None:
        for name, column in vars(self).items():
            column.extend(getattr(other, name))

    def called_by(self, skills: Iterable[str]) -> dict[str, Amount]:
        """What other skills, and work outside any skill, spent on behalf of each of `skills`."""
        called: defaultdict[int | None, Amount] = defaultdict(Amount)
        for start in range(0, len(self._children), _CHILDREN_AT_ONCE):
            self._credit(slice(start, start + _CHILDREN_AT_ONCE), called)
        return {skill: called[hash(skill)] for skill in skills}

    def _credit(self, block: slice, called: defaultdict[int | None, Amount]) -> None:
        ancestors = wanted = set(self._sponsors[block])
        sponsor_of: dict[int, int] = {}
        for _ in range(MAX_ANCESTORS):
            found = _look_up(wanted, self._children, self._sponsors)
            sponsor_of |= found
            if not (wanted := set(found.values()) - ancestors):
                break
            ancestors |= wanted
        skill_of = _look_up(ancestors, self._runs, self._run_skills)

        columns = (self._sponsors, self._skills, self._tokens, self._cost_usd, self._marks)
        for run, skill, tokens, cost, marks in zip(*(c[block] for c in columns), strict=True):
            nano_usd = to_nano_usd(cost)
            # A skill that appears twice in one ancestry has still paid only once.
            credited = [None, skill]
            while run is not None and len(credited) < MAX_ANCESTORS:
                if (above := skill_of.get(run)) not in credited:
                    amount = called[above]
                    amount.tokens += tokens
                    amount.nano_usd += nano_usd
                    if marks:
                        amount.unpriced |= bool(marks & _UNPRICED)
                        amount.estimated |= bool(marks & _ESTIMATED)
                credited.append(above)
                run = sponsor_of.get(run)


def _sponsor(line: Line) -> str | None:
    return line.parent if line.sponsor is None else line.sponsor


def _look_up(wanted: set[int], keys: "array[int]", values: "array[int]") -> dict[int, int]:
    return dict(compress(zip(keys, values, strict=True), map(wanted.__contains__, keys)))


def _extend(column: "array[int] | array[float]", values: list[int] | list[float]) -> None:
    # Twice as quick as `column.extend`, which parses a format string for each value.
    column.frombytes(struct.pack(f"{len(values)}{column.typecode}", *values))
