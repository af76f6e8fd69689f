"""A synthetic month of ledger lines, as the daemon writes them for a host's turns."""

import itertools
import random

import msgspec

from skilld.model import LEDGER_VERSION, Record
from skilld.timestamps import timestamp

SKILLS = [f"skill-{number}" for number in range(200)]
# A few skills do most of the work.
POPULARITY = list(itertools.accumulate(1 / rank for rank in range(1, len(SKILLS) + 1)))
START_SECONDS = 1_790_000_000
MONTH_SECONDS = 30 * 24 * 3600


def write_ledger(path, lines):
    """Returns each skill's tokens, by which every reader's answer is checked."""
    chance, encode, tokens = random.Random(1), msgspec.json.Encoder().encode, {}
    with path.open("wb") as file:
        for number, who in enumerate(itertools.islice(_runs(chance), lines)):
            record = _record(chance, START_SECONDS + MONTH_SECONDS * number / lines, **who)
            tokens[record.skill] = tokens.get(record.skill, 0) + record.tokens
            file.write(encode(record) + b"\n")
    return tokens


def _runs(chance):
    """Seven turns in ten load a skill, and a quarter of those skills call another."""
    ids = (f"3fa9c2ab41-{serial}" for serial in itertools.count())
    for turn in ids:
        lane = f"lane-{turn[:-2]}"
        first, second = chance.choices(SKILLS, cum_weights=POPULARITY, k=2)
        if chance.random() < 0.7:
            run = next(ids)
            if chance.random() < 0.25:
                yield {"skill": second, "run": next(ids), "parent": run, "lane": lane}
            yield {"skill": first, "run": run, "parent": turn, "lane": lane, "follows": True}
        carried = second if chance.random() < 0.15 else None
        yield {"skill": None, "run": turn, "parent": None, "lane": lane, "carried_skill": carried}


def _record(chance, unix_seconds, **who):
    tokens, calls = int(chance.lognormvariate(7.5, 1)), chance.randint(1, 9)
    is_over = who["skill"] is not None and tokens > 20_000
    return Record(
        t=timestamp(unix_seconds),
        priority=50,
        tier=who["skill"] and "domain",
        tokens=tokens,
        tool_calls=chance.randint(0, 12),
        wall_ms=chance.randint(100, 60_000),
        outcome="budget_exceeded" if is_over else "ok",
        budget_field="tokens" if is_over else None,
        profile=chance.choice(("studio", "ops", "default")),
        v=LEDGER_VERSION,
        origin="interactive",
        wait_ms=chance.choice((0, 0, 0, 350)),
        cost_usd=round(tokens * 2.1e-5, 9),
        model_calls=calls,
        input_tokens=tokens // 2,
        cache_read_tokens=calls * 12_000,
        output_tokens=tokens // 2,
        model="claude-sonnet-4-5",
        **who,
    )
