import pytest

from skilld.model import Spend
from skilld.pricing.usage import hour_cache_write_tokens, read_usage

PROMPT, CACHED, OUTPUT = 17_111, 17_102, 40
CHAT = {"prompt_tokens": PROMPT, "completion_tokens": OUTPUT, "total_tokens": PROMPT + OUTPUT}
SHAPES = {
    "openai chat": CHAT
    | {
        "prompt_tokens_details": {"cached_tokens": CACHED},
        "completion_tokens_details": {"reasoning_tokens": 30},
    },
    "openai responses": {
        "input_tokens": PROMPT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 30},
    },
    "anthropic": {
        "input_tokens": 9,
        "cache_read_input_tokens": CACHED,
        "cache_creation_input_tokens": None,
        "output_tokens": OUTPUT,
    },
    "gemini": {
        "promptTokenCount": PROMPT,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": 10,
        "thoughtsTokenCount": 30,
    },
    "gemini's python sdk": {
        "prompt_token_count": PROMPT,
        "cached_content_token_count": CACHED,
        "candidates_token_count": OUTPUT,
        "thoughts_token_count": None,
    },
    "bedrock": {"inputTokens": 9, "cacheReadInputTokens": CACHED, "outputTokens": OUTPUT},
    "deepseek": CHAT | {"prompt_cache_hit_tokens": CACHED, "prompt_cache_miss_tokens": 9},
    "moonshot": CHAT | {"cached_tokens": CACHED, "prompt_tokens_details": None},
    "litellm": CHAT
    | {"cache_read_input_tokens": CACHED, "prompt_tokens_details": {"cached_tokens": CACHED}},
    "a proxy that subtracts": CHAT | {"prompt_tokens": 9, "cache_read_input_tokens": CACHED},
    "reasoning only in the total": CHAT | {"completion_tokens": 10, "cached_tokens": CACHED},
    "hermes": CHAT | {"input_tokens": 9, "cache_read_tokens": CACHED, "output_tokens": OUTPUT},
    "whole floats": {"input_tokens": 9.0, "cache_read_tokens": 17102.0, "output_tokens": 40.0},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_cached_tokens_are_billed_once(shape):
    expected = Spend(input_tokens=9, cache_read_tokens=CACHED, output_tokens=OUTPUT)
    assert read_usage(SHAPES[shape]) == expected


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "prompt_tokens_details": {"cache_write_tokens": 70}},
        {"prompt_tokens": 100, "cache_creation_input_tokens": 70},
        {"input_tokens": 30, "cache_creation_input_tokens": 70},
    ],
)
def test_cache_writes_are_not_fresh_input(usage):
    assert read_usage(usage) == Spend(input_tokens=30, cache_write_tokens=70)


def test_hour_long_cache_writes_are_told_apart():
    assert hour_cache_write_tokens({"cache_creation": {"ephemeral_1h_input_tokens": 7}}) == 7
    assert hour_cache_write_tokens({"cache_creation": None}) == 0


@pytest.mark.parametrize("count", [-1, 1.5, "12", True, 10**12 + 1, float("nan"), 1e300, [1]])
def test_a_bad_count_is_refused_by_name(count):
    with pytest.raises(ValueError, match="cached_tokens"):
        read_usage(CHAT | {"prompt_tokens_details": {"cached_tokens": count}})


def test_details_that_are_no_object_are_refused_by_name():
    with pytest.raises(ValueError, match="prompt_tokens_details"):
        read_usage(CHAT | {"prompt_tokens_details": 5})


@pytest.mark.parametrize("usage", [{}, {"total_tokens": 5}, {"input_tokens": None}])
def test_an_unknown_shape_is_refused_rather_than_free(usage):
    with pytest.raises(ValueError, match="no token counts"):
        read_usage(usage)
