"""Counts the recorded turns that the rule warns or stops: `python -m tests.progress FILE.gz`.

Each line of the file is a turn with a `label` and its `steps`. A step is one model call: a list of
its tool calls, each `[tool, fingerprint, shape, failed, seconds]`, followed by a skill's name for a
load, or by a subagent's own steps.
"""

import gzip
import json
import sys
from collections import Counter
from itertools import count

from skilld.config import Config
from skilld.kernel.core import Kernel
from skilld.kernel.events import Result
from skilld.kernel.turns import events as t
from skilld.kernel.turns.state import Place, Skill

NAMES = map(str, count())


def play(kernel, steps, parent=None):
    """What befell the turn or its subagents: `warned`, `refused` and `stopped`."""
    turn, befell = t.Statement(next(NAMES), Place(host="any"), parent=parent), set()

    def ask(kind, **fields):
        answer = kernel.handle(kind(turn=turn, **fields), 0)[-1]
        befell.update(["warned"] * bool(answer.notes), ["refused"] * (answer.verdict == "refuse"))
        befell.update(["stopped"] * (answer.verdict in ("stop", "wrap_up")))

    for step in steps:
        ask(t.AskModel)
        for tool, fingerprint, shape, failed, seconds, *more in step:
            is_load = more and isinstance(more[0], str)
            ask(t.AskTool, tool=tool, load=Skill(more[0]) if is_load else None)
            if more and not is_load:
                befell |= play(kernel, more[0], turn)
            if not is_load:
                result = Result(fingerprint, shape, None, bool(failed), round(seconds * 1000))
                ask(t.PollTurn, reports=(t.Returned(result),))
    ask(t.EndTurn)
    return befell


def main(path):
    counts = Counter()
    with gzip.open(path) as lines:
        for turn in map(json.loads, lines):
            for what in ("in all", *play(Kernel(Config()), turn["steps"])):
                counts[turn["label"], what] += 1
    for (label, what), turns in sorted(counts.items()):
        print(f"{turns:>8,} {label} turns {what}")


if __name__ == "__main__":
    main(sys.argv[1])
