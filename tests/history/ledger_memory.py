"""Measures `suggest` and `replay` on many lines: `python -m tests.history.ledger_memory`."""

import argparse
import sys
import tempfile

from tests.history.peaks import peak_megabytes
from tests.history.transcripts import START, iso
from tests.support.daemon import Sandbox
from tests.support.ledger_lines import append, line

TARGET_MEGABYTES = 200
POLICY = """
[[caps]]
name = "each-conversation"
per = "day"
each = "conversation"
max_cost_usd = 0.03
"""


def turn(number):
    """Two lines. Each conversation has four turns, and the cap stops its last two."""
    root = f"turn-{number}"
    shared = {"t": iso(START + number * 30), "lane": f"hermes:{number // 4}", "wall_ms": 45_000}
    shared |= {"model_calls": 1, "input_tokens": 9000, "cost_usd": 0.01}
    skill = line(f"skill-{number % 97}", number % 5000, parent=root, follows=True, **shared)
    return skill, line(None, 100, run=root, **shared)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    turns = parser.parse_args().lines // 2
    with tempfile.TemporaryDirectory() as folder:
        box = Sandbox(folder)
        box.config.write_text(POLICY)
        for first in range(0, turns, 1000):
            batch = map(turn, range(first, min(first + 1000, turns)))
            append(box.state / "accounting.jsonl", *(each for pair in batch for each in pair))
        peaks = [peak_megabytes(box, "suggest"), peak_megabytes(box, "replay", "--json")]
    return max(peaks) >= TARGET_MEGABYTES


if __name__ == "__main__":
    sys.exit(main())
