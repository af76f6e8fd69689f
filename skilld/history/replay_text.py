"""A replay's findings, as text and as JSON."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from skilld import figures
from skilld.config import Config
from skilld.history.reading import plausible
from skilld.history.replay import Replay, Stopped
from skilld.history.spends import price, total_of
from skilld.model import Spend
from skilld.report import layout
from skilld.tables import more, table
from skilld.text import counted, plain
from skilld.timestamps import timestamp

_PROSE_WIDTH: Final = 100
_ADVICE: Final = " Stop and hand in what you have."


def render(replay: Replay, config: Config, width: int, top: int) -> Iterator[str]:
    spent, saved, good = replay.spent, replay.saved, _good(replay)
    yield f"Replayed {counted(replay.runs, 'run')}: {_amounts(spent)}."
    if replay.stopped:
        yield (
            f"This policy would have stopped {counted(len(replay.stopped), 'run')}, "
            f"{len(good):,} of which ended well."
        )
        yield f"It would have saved about {_amounts(saved, spent)}."
        yield from ("", *_by_skill(replay, top))
    else:
        yield "This policy would have stopped none of them, and saved nothing."
    if good:
        yield from ("", "Good runs that it would have stopped, latest first", "")
        yield from _good_runs(good, width, top)
    yield from ("", "What history cannot tell", "")
    for limit in unknowns(replay, config):
        yield from textwrap.wrap(
            limit, min(width, _PROSE_WIDTH), initial_indent="- ", subsequent_indent="  "
        )


def as_json(replay: Replay, config: Config) -> dict[str, object]:
    return {
        "runs": replay.runs,
        "spent": _spend_json(replay.spent),
        "saved": _spend_json(replay.saved),
        "good_runs_stopped": len(_good(replay)),
        "stopped": [
            {
                "run": each.run.id,
                "t": _ended(each),
                "skill": each.run.skill,
                "profile": each.run.profile,
                "outcome": each.run.outcome,
                "reason": each.reason,
                "budget_field": each.budget_field,
                "message": _why(each),
                "saved": _spend_json(each.saved),
            }
            for each in replay.stopped
        ],
        "cannot_tell": list(unknowns(replay, config)),
    }


def unknowns(replay: Replay, config: Config) -> Iterator[str]:
    yield (
        "When a run spent what. Each is replayed as equal calls; late calls usually cost more, "
        "and a stopped turn still makes one wrap-up call."
    )
    yield "Whether a run that ended well was useful, or whether a stopped one would be tried again."
    yield (
        "Who would have waited for whom: slots, locks and priorities are not replayed, and neither "
        "are loop detection and skill loading."
    )
    if replay.runs_cut_short:
        yield (
            f"What {counted(replay.runs_cut_short, 'run')} stopped or refused at the time would "
            "have spent under a looser policy."
        )
    if replay.estimated_runs:
        yield f"The exact spend of {counted(replay.estimated_runs, 'run')} with estimated figures."
    if replay.spent.unpriced_calls:
        yield (
            f"The price of {counted(replay.spent.unpriced_calls, 'call')} to unknown models, which "
            "no limit in dollars counted."
        )
    if any(cap.scope == "fleet" for cap in config.caps):
        yield "What other machines drew on the fleet's caps."


def _by_skill(replay: Replay, top: int) -> list[str]:
    groups: defaultdict[str | None, list[Stopped]] = defaultdict(list)
    for each in replay.stopped:
        groups[each.run.skill].append(each)
    saved = {skill: total_of(each.saved for each in group) for skill, group in groups.items()}
    ranked = sorted(groups, key=lambda key: (-saved[key].cost_nano_usd, -saved[key].tokens))
    rows = [
        (
            layout.name(skill, "skill"),
            len(groups[skill]),
            sum(each.run.outcome == "ok" for each in groups[skill]),
            saved[skill].tokens,
            price(saved[skill]),
        )
        for skill in ranked
    ]
    titles = ("skill", "stopped", "good", "tokens saved", "cost saved")
    shown = rows[: top or None]
    return [*table(titles, shown, figures={"cost saved"}), *more(len(rows) - len(shown))]


def _good_runs(good: list[Stopped], width: int, top: int) -> Iterator[str]:
    latest = sorted(good, key=lambda each: -each.run.end_ms)
    shown = latest[: top or None]
    for each in shown:
        yield f"{_ended(each)[:16]}Z  {layout.name(each.run.skill, 'skill')}  {plain(each.run.id)}"
        yield from textwrap.wrap(
            plain(_why(each)), width, initial_indent="  ", subsequent_indent="  "
        )
    yield from more(len(latest) - len(shown))


def _good(replay: Replay) -> list[Stopped]:
    return [each for each in replay.stopped if each.run.outcome == "ok"]


def _why(stopped: Stopped) -> str:
    """The kernel's message, without its advice to the model."""
    return stopped.message.partition(_ADVICE)[0]


def _ended(stopped: Stopped) -> str:
    return timestamp(plausible(stopped.run.end_ms) / 1000)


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
