"""Reads a provider's usage object as fresh, cached and output tokens.

Providers disagree on whether the prompt count includes cached tokens. OpenAI's and Gemini's does,
Anthropic's and Bedrock's does not. Here each token lands in exactly one counter.
"""

from typing import Any, Final

from skilld.model import Spend

MAX_COUNT: Final = 10**12
_MAX_SHOWN_CHARS: Final = 80

Usage = dict[str, Any]

_GEMINI_CAMEL: Final = (
    "promptTokenCount",
    "cachedContentTokenCount",
    "toolUsePromptTokenCount",
    "candidatesTokenCount",
    "thoughtsTokenCount",
)
_GEMINI_SNAKE: Final = (
    "prompt_token_count",
    "cached_content_token_count",
    "tool_use_prompt_token_count",
    "candidates_token_count",
    "thoughts_token_count",
)
# Fresh input, cache read, cache write and output, in the shapes that already keep them apart.
_LEDGER: Final = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_ANTHROPIC: Final = (
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
)
_BEDROCK: Final = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")


def read_usage(usage: Usage) -> Spend:
    """The four billed counters of one call. A count that is absent or null is 0.

    Raises:
        ValueError: the shape is unknown, or a count is not a whole number from 0 to 10**12.
    """
    spend = _counters(usage)
    if written := spend.cache_write_tokens:
        spend.hour_cache_write_tokens = min(hour_cache_write_tokens(usage), written)
    return spend


def _counters(usage: Usage) -> Spend:
    if "input_tokens" in usage and ("cache_read_tokens" in usage or "cache_write_tokens" in usage):
        return _kept_apart(usage, _LEDGER)
    if _has(usage, "prompt_tokens", "completion_tokens"):
        return _openai(usage, "prompt_tokens", "completion_tokens")
    if usage.get("input_tokens_details") is not None:
        return _openai(usage, "input_tokens", "output_tokens")
    if usage.get("input_token_details") is not None:
        return _openai(usage, "input_tokens", "output_tokens", "input_token_details")
    if _has(usage, "input_tokens", "output_tokens"):
        return _kept_apart(usage, _ANTHROPIC)
    if _has(usage, "promptTokenCount", "candidatesTokenCount"):
        return _gemini(usage, _GEMINI_CAMEL)
    if _has(usage, "prompt_token_count", "candidates_token_count"):
        return _gemini(usage, _GEMINI_SNAKE)
    if _has(usage, "inputTokens", "outputTokens"):
        return _kept_apart(usage, _BEDROCK)
    raise ValueError(
        f"usage has no token counts in an OpenAI, Anthropic or Gemini shape: {_shown(usage)}"
    )


def hour_cache_write_tokens(usage: Usage) -> int:
    """The part of the cache writes that Anthropic keeps for an hour, at a higher price.

    Raises:
        ValueError: the count is not a whole number from 0 to 10**12.
    """
    relayed = ("prompt_tokens_details", "cache_creation_token_details", "ephemeral_1h_input_tokens")
    return (
        _count(_details(usage, "cache_creation"), "ephemeral_1h_input_tokens")
        or count_at(usage, "hour_cache_write_tokens")
        or count_at(usage, *relayed)
        or count_among(usage.get("cacheDetails"), "ttl", "1h", "inputTokens")
    )


def value_at(value: object, *path: str) -> object:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def count_at(value: object, *path: str) -> int:
    """A count that only refines a price. One that makes no sense is 0, and fails no charge."""
    count = value_at(value, *path)
    return int(count) if isinstance(count, int | float) and 0 < count <= MAX_COUNT else 0


def count_among(entries: object, key: str, wanted: str, count_key: str) -> int:
    if not isinstance(entries, list):
        return 0
    return sum(count_at(each, count_key) for each in entries if value_at(each, key) == wanted)


def _has(usage: Usage, prompt_key: str, output_key: str) -> bool:
    return usage.get(prompt_key) is not None or usage.get(output_key) is not None


def _kept_apart(usage: Usage, keys: tuple[str, str, str, str]) -> Spend:
    return Spend(
        input_tokens=_count(usage, keys[0]),
        cache_read_tokens=_count(usage, keys[1]),
        cache_write_tokens=_count(usage, keys[2]),
        output_tokens=_count(usage, keys[3]),
    )


def _openai(usage: Usage, prompt_key: str, output_key: str, details_key: str = "") -> Spend:
    """Chat, responses and realtime, and the names that compatible servers give to cached tokens."""
    details = _details(usage, details_key or f"{prompt_key}_details")
    read = (
        _count(details, "cached_tokens")
        or _count(usage, "prompt_cache_hit_tokens")
        or _count(usage, "cache_read_input_tokens")
        or _count(usage, "cached_tokens")
    )
    written = (
        _count(details, "cache_write_tokens")
        or _count(details, "cache_creation_tokens")
        or _count(usage, "cache_creation_input_tokens")
    )
    spend = Spend(
        input_tokens=_fresh(_count(usage, prompt_key), read + written),
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=_count(usage, output_key),
    )
    # xAI, and Gemini's compatible endpoint, bill reasoning but count it only in the total.
    unlisted = _count(usage, "total_tokens") - spend.prompt_tokens - spend.output_tokens
    if unlisted > 0 and unlisted != read + written:
        spend.output_tokens += unlisted
    elif "citation_tokens" in usage:  # Perplexity bills both, and counts them nowhere else.
        spend.output_tokens += count_at(usage, "citation_tokens")
        spend.output_tokens += count_at(usage, "reasoning_tokens")
    return spend


def _gemini(usage: Usage, keys: tuple[str, ...]) -> Spend:
    prompt, cached, tool_use, candidates, thoughts = (_count(usage, key) for key in keys)
    return Spend(
        input_tokens=_fresh(prompt, cached) + tool_use,
        cache_read_tokens=cached,
        output_tokens=candidates + thoughts,
    )


def _fresh(prompt: int, cached: int) -> int:
    """A prompt smaller than its cached part comes from a proxy that already took that part out."""
    return prompt - cached if prompt >= cached else prompt


def _details(usage: Usage, key: str) -> Usage:
    details = usage.get(key)
    if details is None:
        return {}
    if not isinstance(details, dict):
        raise ValueError(f"usage has {key} = {_shown(details)}, which is not an object")
    return details


def _count(usage: Usage, key: str) -> int:
    count = usage.get(key)
    if count is None:
        return 0
    # Servers built on protobuf or JavaScript may write 12 as 12.0.
    if type(count) is float and count.is_integer():
        count = int(count)
    if type(count) is not int or not 0 <= count <= MAX_COUNT:
        raise ValueError(
            f"usage has {key} = {_shown(count)}, which is not a whole number from 0 to 10^12"
        )
    return count


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _MAX_SHOWN_CHARS else f"{text[:_MAX_SHOWN_CHARS]}..."
