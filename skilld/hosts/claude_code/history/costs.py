"""What Claude Code itself says that its conversations cost.

A new model is often in use before any price list has it, and then this is all there is to go by.
"""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Final

import msgspec
from msgspec import Meta, Struct

from skilld.history.spends import MAX_HOST_USD, host_rate
from skilld.model import NANO_PER_USD, Spend, to_nano_usd
from skilld.pricing.usage import MAX_COUNT

# The row is written as a conversation closes, so it is near the end.
TAIL_BYTES: Final = 1 << 16

_Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class _ModelUsage(Struct, rename="camel"):
    input_tokens: _Count
    cache_read_input_tokens: _Count
    cache_creation_input_tokens: _Count
    output_tokens: _Count
    cost_usd: Annotated[float, Meta(ge=0, le=MAX_HOST_USD)] = msgspec.field(name="costUSD")


class _CostState(Struct, rename="camel"):
    model_usage: dict[str, _ModelUsage]
    has_unknown_model_cost: bool = False


def host_rates(transcripts: list[Path]) -> dict[str, float | None]:
    """Each model's `host_rate`, over the last totals of all the conversations."""
    totals: defaultdict[str, Spend] = defaultdict(Spend)
    for path in transcripts:
        for model, usage in _last_totals(path).items():
            spend = Spend(
                input_tokens=usage.input_tokens,
                cache_read_tokens=usage.cache_read_input_tokens,
                cache_write_tokens=usage.cache_creation_input_tokens,
                output_tokens=usage.output_tokens,
                cost_nano_usd=to_nano_usd(usage.cost_usd),
            )
            totals[model.partition("[")[0]].add(spend)
    return {
        model: host_rate(total.cost_nano_usd / NANO_PER_USD, total)
        for model, total in totals.items()
    }


def _last_totals(path: Path) -> dict[str, _ModelUsage]:
    with (
        suppress(OSError, ValueError, msgspec.DecodeError, RecursionError),
        path.open("rb") as file,
    ):
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        for line in reversed(file.readlines(TAIL_BYTES)):
            if b'"cost-state"' in line:
                state = msgspec.json.decode(line, type=_CostState)
                return {} if state.has_unknown_model_cost else state.model_usage
    return {}
