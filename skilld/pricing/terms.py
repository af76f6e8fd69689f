"""What a usage object says of a call's price, beyond its four counts of tokens."""

from collections.abc import Iterator
from itertools import chain
from typing import Final

from msgspec import Struct

from skilld.model import to_nano_usd
from skilld.pricing.usage import Usage, count_among, count_at, value_at

MAX_STATED_USD: Final = 10**6
MAX_SIDE_CALLS: Final = 64
_TICKS_PER_NANO_USD: Final = 10

_MODE_KEYS: Final = ("speed", "service_tier", "serviceTier", "trafficType", "traffic_type")
_MODES: Final = ("fast", "ultrafast", "priority", "flex", "batch")
_WEB_SEARCHES: Final = (
    ("server_tool_use", "web_search_requests"),
    ("server_side_tool_usage_details", "web_search_calls"),
    ("num_search_queries",),
)
_OPENAI_DETAILS: Final = (
    ("prompt_tokens_details", "completion_tokens_details"),
    ("input_tokens_details", "output_tokens_details"),
    ("input_token_details", "output_token_details"),
)
_GEMINI_DETAILS: Final = (
    ("promptTokensDetails", "cacheTokensDetails", "candidatesTokensDetails", "tokenCount"),
    ("prompt_tokens_details", "cache_tokens_details", "candidates_tokens_details", "token_count"),
)
# A usage object with none of these has no special tokens.
_SPECIAL_KEYS: Final = frozenset(
    chain(*_OPENAI_DETAILS, *_GEMINI_DETAILS, ("reasoning_tokens", "citation_tokens"))
)
_COST_KEYS: Final = frozenset(("is_byok", "cost", "cost_in_usd_ticks", "estimated_cost"))


class Terms(Struct, frozen=True, gc=False):
    mode: str | None = None
    is_us_only: bool = False
    web_searches: int = 0
    # Tokens by the names in `SPECIAL_KINDS`.
    special: dict[str, int] = {}


PLAIN: Final = Terms()


def terms_of(usage: Usage) -> Terms:
    web_searches = 0
    for path in _WEB_SEARCHES:
        if path[0] in usage:
            web_searches = max(web_searches, count_at(usage, *path))
    special = PLAIN.special
    if not _SPECIAL_KEYS.isdisjoint(usage):
        special = {kind: count for kind, count in _special_tokens(usage) if count > 0}
    return Terms(_mode(usage), usage.get("inference_geo") == "us", web_searches, special)


def stated_nano_usd(usage: Usage) -> int | None:
    """The provider's own price for the whole request, as OpenRouter, xAI and others give it."""
    if _COST_KEYS.isdisjoint(usage):
        return None
    if usage.get("is_byok") is True:
        upstream = _nano_usd(value_at(usage, "cost_details", "upstream_inference_cost"))
        return upstream + router_fee_nano_usd(usage) if upstream else None
    for usd in (usage.get("cost"), value_at(usage, "cost", "total_cost")):
        if (stated := _nano_usd(usd)) is not None:
            return stated
    ticks = count_at(usage, "cost_in_usd_ticks")
    return ticks // _TICKS_PER_NANO_USD or _nano_usd(usage.get("estimated_cost")) or None


def router_fee_nano_usd(usage: Usage) -> int:
    """With the user's own key, OpenRouter's `cost` is only its fee."""
    return _nano_usd(usage.get("cost")) or 0 if usage.get("is_byok") is True else 0


def side_usages(usage: Usage) -> list[Usage]:
    """Those of Anthropic's `iterations` that are billed, and that the outer counts leave out."""
    listed = usage.get("iterations")
    if not isinstance(listed, list):
        return []
    steps = [each for each in listed if isinstance(each, dict)]
    has_fallen_back = any(step.get("type") == "fallback_message" for step in steps)
    return [
        step
        for step in steps
        if step.get("type") in ("advisor_message", "compaction")
        # A model that declined is paid only if it had begun to answer.
        or (has_fallen_back and step.get("type") == "message" and count_at(step, "output_tokens"))
    ][:MAX_SIDE_CALLS]


def _mode(usage: Usage) -> str | None:
    for key in _MODE_KEYS:
        if key in usage and isinstance(stated := usage[key], str):
            mode = stated.lower().removeprefix("on_demand_")
            if mode in _MODES:
                return mode
    return None


def _special_tokens(usage: Usage) -> Iterator[tuple[str, int]]:
    for prompt, output in _OPENAI_DETAILS:
        if isinstance(usage.get(prompt) or usage.get(output), dict):
            for medium in ("audio", "image", "video"):
                key = f"{medium}_tokens"
                cached = count_at(usage, prompt, "cached_tokens_details", key)
                yield f"input_{medium}", count_at(usage, prompt, key) - cached
                yield f"cache_{medium}_read", cached
                yield f"output_{medium}", count_at(usage, output, key)
            yield "output_reasoning", count_at(usage, output, "reasoning_tokens")
    for prompt, cache, output, key in _GEMINI_DETAILS:
        if isinstance(usage.get(prompt) or usage.get(output), list):
            for medium in ("audio", "image", "video"):
                given, cached, made = (
                    count_among(usage.get(details), "modality", medium.upper(), key)
                    for details in (prompt, cache, output)
                )
                yield f"input_{medium}", given - cached
                yield f"cache_{medium}_read", cached
                yield f"output_{medium}", made
    yield "output_reasoning", count_at(usage, "reasoning_tokens")
    yield "output_citation", count_at(usage, "citation_tokens")


def _nano_usd(usd: object) -> int | None:
    if isinstance(usd, bool) or not isinstance(usd, int | float):
        return None
    return to_nano_usd(usd) if 0 <= usd <= MAX_STATED_USD else None
