"""A replay's findings, as text and as JSON."""

import json
import textwrap
from collections.abc import Iterator
from typing import Final

from msgspec import structs, to_builtins

from skilld import figures
from skilld.config import Config
from skilld.history.replay import Replay
from skilld.history.spends import price
from skilld.history.stops import Stops
from skilld.model import Spend
from skilld.report import layout
from skilld.tables import more, table
from skilld.text import counted, plain

_PROSE_WIDTH: Final = 100


def render(replay: Replay, config: Config, width: int, top: int) -> Iterator[str]:
    spent, total = replay.spent, replay.stops.total
    yield f"Replayed {counted(replay.runs, 'run')}: {_amounts(spent)}."
    if total.runs:
        yield (
            f"This policy would have stopped {counted(total.runs, 'run')}, "
            f"{total.good_runs:,} of which ended well."
        )
        yield f"It would have saved about {_amounts(total.saved, spent)}."
        yield from ("", *_by_skill(replay.stops, top))
    else:
        yield "This policy would have stopped none of them, and saved nothing."
    if replay.loops.count:
        yield from ("", *map(plain, replay.loops.describe(top)))
    if total.good_runs:
        yield from ("", "Good runs that it would have stopped, latest first", "")
        yield from _good_runs(replay.stops, width, top)
    yield from ("", "What history cannot tell", "")
    for limit in unknowns(replay, config):
        yield from textwrap.wrap(
            limit, min(width, _PROSE_WIDTH), initial_indent="- ", subsequent_indent="  "
        )


def json_lines(replay: Replay, config: Config) -> Iterator[str]:
    """One object, a line at a time, since `stopped` can be too long to hold."""
    total = replay.stops.total
    summary = {
        "runs": replay.runs,
        "spent": _spend_json(replay.spent),
        "saved": _spend_json(total.saved),
        "good_runs_stopped": total.good_runs,
        "loops": to_builtins(replay.loops.costliest()),
        "cannot_tell": list(unknowns(replay, config)),
    }
    yield json.dumps(summary, indent=2).removesuffix("\n}") + ',\n  "stopped": ['
    for number, each in enumerate(replay.stops, 1):
        text = json.dumps(structs.asdict(each) | {"saved": _spend_json(each.saved)})
        yield f"    {text}," if number < total.runs else f"    {text}"
    yield "  ]\n}"


def unknowns(replay: Replay, config: Config) -> Iterator[str]:
    yield (
        "When a run spent what. Each is replayed as equal calls; late calls usually cost more, "
        "and a stopped turn still makes one wrap-up call."
    )
    yield "Whether a run that ended well was useful, or whether a stopped one would be tried again."
    yield (
        "Who would have waited for whom: slots, locks, priorities, providers' limits and quotas "
        "are not replayed, and neither is skill loading."
    )
    yield "What other [loops] settings would find. Loops are those that the ledger marks."
    if replay.runs_cut_short:
        yield (
            f"What {counted(replay.runs_cut_short, 'run')} stopped or refused at the time would "
            "have spent under a looser policy."
        )
    if replay.estimated_runs:
        yield f"The exact spend of {counted(replay.estimated_runs, 'run')} with estimated figures."
    if replay.spent.unpriced_calls:
        yield (f"The price of {counted(replay.spent.unpriced_calls, 'call')} to unknown models.")
    if any(cap.scope == "fleet" for cap in config.caps):
        yield "What other machines drew on the fleet's caps."


def _by_skill(stops: Stops, top: int) -> list[str]:
    ranked = sorted(
        stops.by_skill.items(),
        key=lambda item: (-item[1].saved.cost_nano_usd, -item[1].saved.tokens),
    )
    rows = [
        (
            layout.name(skill, "skill"),
            each.runs,
            each.good_runs,
            each.saved.tokens,
            price(each.saved),
        )
        for skill, each in ranked[: top or None]
    ]
    titles = ("skill", "stopped", "good", "tokens saved", "cost saved")
    return [*table(titles, rows, figures={"cost saved"}), *more(len(ranked) - len(rows))]


def _good_runs(stops: Stops, width: int, top: int) -> Iterator[str]:
    for each in stops.latest_good(top):
        name = plain(each.job) if each.job and not each.skill else layout.name(each.skill, "skill")
        yield f"{each.t[:16]}Z  {name}  {plain(each.run)}"
        yield from textwrap.wrap(
            plain(each.message), width, initial_indent="  ", subsequent_indent="  "
        )
    yield from more(max(0, stops.total.good_runs - top) if top else 0)


def _amounts(spend: Spend, whole: Spend | None = None) -> str:
    tokens, cost = counted(spend.tokens, "token"), price(spend)
    if whole is not None and whole.tokens:
        tokens += f" ({figures.percent(spend.tokens / whole.tokens)})"
    if whole is not None and whole.cost_nano_usd and spend.cost_nano_usd:
        cost += f" ({figures.percent(spend.cost_nano_usd / whole.cost_nano_usd)})"
    calls = counted(spend.tool_calls, "tool call")
    return f"{tokens}, {calls} and {cost}" if spend.cost_nano_usd else f"{tokens} and {calls}"


def _spend_json(spend: Spend) -> dict[str, object]:
    names = ("tokens", "billed_tokens", "tool_calls", "model_calls", "cost_usd", "unpriced_calls")
    return {name: getattr(spend, name) for name in names}
