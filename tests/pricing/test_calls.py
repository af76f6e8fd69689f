"""What one call costs. The dollars are worked out by hand from the providers' published rates."""

import copy

import msgspec
import pytest

from skilld.config import Config
from skilld.model import NANO_PER_USD, Spend
from skilld.pricing.calls import price_call
from skilld.protocol import ModelUse

OPUS = "claude-opus-4-8"
# $0.55 with Opus, at $5 and $25 for a million tokens.
PLAIN = {"input_tokens": 100_000, "output_tokens": 2000}
# $0.27 with gpt-4o, at $2.50 and $10.
CHAT = {"prompt_tokens": 100_000, "completion_tokens": 2000}
HOUR_WRITES = {
    "input_tokens": 0,
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 100_000},
}
OWN = '[prices."*"]\ninput = 1\noutput = 10\n'


@pytest.fixture
def priced(prices):
    def price(model, usage=None, toml="", **use):
        config, own = msgspec.toml.decode(toml, type=Config), copy.copy(prices)
        own.override(config.prices)
        return price_call(ModelUse(model=model, usage=usage, **use), own, config)

    return price


def total(call):
    spend = Spend()
    for each in (call, *call.side_calls):
        spend.add(each.spend)
    return spend


def usd(call):
    return total(call).cost_usd


def kinds(spend):
    names = ("input", "cache_read", "cache_write", "output")
    return [getattr(spend, f"{name}_nano_usd") / NANO_PER_USD for name in names]


def test_a_price_is_the_operators_then_the_providers_then_the_lists_then_the_hosts(priced):
    stated = {**CHAT, "cost": 0.192}
    assert usd(priced("gpt-4o", stated, OWN, host_cost_usd=7, cost_usd=3)) == 3
    assert usd(priced("gpt-4o", stated, OWN, host_cost_usd=7)) == 0.12
    assert usd(priced("gpt-4o", stated, host_cost_usd=7)) == 0.192
    assert usd(priced("gpt-4o", CHAT, host_cost_usd=7)) == 0.27
    assert usd(priced("new", CHAT, host_cost_usd=7)) == 7
    assert usd(priced("new", CHAT, host_cost_usd=0)) is None


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.192, "is_byok": False, "cost_details": {"upstream_inference_cost": 1}}, 0.192),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0.01, "is_byok": True}, 0.28),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.4}}, 0.4),
        ({"cost_in_usd_ticks": 5_000_000_000}, 0.5),
        ({"estimated_cost": 0.3}, 0.3),
        *(({"cost": senseless}, 0.27) for senseless in (None, -1, "free", True, 1e300, [1])),
    ],
)
def test_a_providers_stated_cost_counts_with_what_the_users_own_key_paid(priced, stated, cost):
    assert usd(priced("gpt-4o", CHAT | stated)) == cost


def test_a_cost_is_split_by_kind_of_token_even_when_it_was_stated_whole(priced):
    usage = PLAIN | {"cache_read_input_tokens": 200_000, "cache_creation_input_tokens": 8000}
    assert kinds(priced(OPUS, usage).spend) == [0.5, 0.1, 0.05, 0.05]
    assert kinds(priced(OPUS, usage | {"cost": 1.4}).spend) == [1.0, 0.2, 0.1, 0.1]
    assert kinds(priced(OPUS, cost_usd=1.4).spend) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("model", "more", "cost"),
    [
        (OPUS, {"speed": "fast"}, 1.10),
        (OPUS, {"speed": "standard", "service_tier": "standard", "inference_geo": "global"}, 0.55),
        ("claude-opus-4-6", {"speed": "fast"}, 3.30),
        ("claude-sonnet-4-6", {"speed": "fast"}, 0.33),
        (OPUS, {"service_tier": "batch"}, 0.275),
        (OPUS, {"inference_geo": "us"}, 0.605),
        (OPUS, {"server_tool_use": {"web_search_requests": 3, "web_fetch_requests": 9}}, 0.58),
        ("gpt-5", {"service_tier": "priority"}, 0.29),
        ("gpt-5", {"service_tier": "flex"}, 0.0725),
        (OPUS, {"speed": [], "server_tool_use": 3, "iterations": [1, {"type": []}]}, 0.55),
    ],
)
def test_speed_tier_geography_and_searches_change_the_price(priced, model, more, cost):
    assert usd(priced(model, PLAIN | more)) == cost


def test_the_operators_rates_are_for_plain_calls_and_vary_as_list_prices_do(priced):
    assert usd(priced(OPUS, PLAIN | {"speed": "fast"}, OWN)) == 0.24
    assert usd(priced("new", PLAIN | {"speed": "fast"}, OWN)) == 0.24
    assert usd(priced("new", PLAIN | {"server_tool_use": {"web_search_requests": 1}}, OWN)) == 0.13


def test_audio_and_reasoning_tokens_have_their_own_rates(priced):
    heard = {"audio_tokens": 3000, "cached_tokens": 1000}
    realtime = {
        "input_tokens": 4000,
        "input_token_details": heard | {"cached_tokens_details": {"audio_tokens": 1000}},
        "output_tokens": 1000,
        "output_token_details": {"audio_tokens": 500},
    }
    assert kinds(priced("gpt-realtime", realtime).spend) == [0.004 + 0.064, 0.0004, 0, 0.04]
    heard = [{"modality": "AUDIO", "tokenCount": 100_000}]
    gemini = {"promptTokenCount": 200_000, "promptTokensDetails": heard}
    assert usd(priced("gemini-2.0-flash", gemini)) == 0.08
    research = CHAT | {"reasoning_tokens": 10_000, "citation_tokens": 5000, "num_search_queries": 4}
    assert usd(priced("sonar-deep-research", research, provider="perplexity")) == 0.276


def test_an_advisor_is_paid_at_its_own_models_rates(priced):
    own = {"input_tokens": 20_000, "output_tokens": 500}
    advice = {"input_tokens": 150_000, "output_tokens": 8000, "model": OPUS}
    steps = [own | {"type": "message"}, advice | {"type": "advisor_message"}]
    call = priced("claude-haiku-4-5", own | {"iterations": steps})
    assert usd(call) == 0.9725
    assert [(side.model, side.spend.cost_usd) for side in call.side_calls] == [(OPUS, 0.95)]
    assert usd(priced("claude-haiku-4-5", own | {"iterations": steps, "cost": 2})) == 2


def test_a_compaction_is_paid_and_so_is_a_declined_attempt_that_had_begun_to_answer(priced):
    compacted = [PLAIN | {"type": "compaction"}, PLAIN | {"type": "message"}]
    assert usd(priced(OPUS, PLAIN | {"iterations": compacted})) == 1.10
    for output, cost in ((0, 0.55), (2000, 1.65)):
        declined = PLAIN | {"type": "message", "model": "claude-fable-5", "output_tokens": output}
        steps = [declined, PLAIN | {"type": "fallback_message", "model": OPUS}]
        assert usd(priced(OPUS, PLAIN | {"iterations": steps})) == cost


def test_one_hour_cache_writes_cost_twice_the_operators_input_rate_unless_given_one(priced):
    rates = "[prices.mine]\ninput = 5\noutput = 25\ncache_write = 6.25\n"
    assert usd(priced("mine", HOUR_WRITES, rates)) == 1.00
    assert usd(priced("mine", HOUR_WRITES, rates + "cache_write_1h = 6")) == 0.60
    bedrock = {
        "inputTokens": 0,
        "cacheWriteInputTokens": 100_000,
        "cacheDetails": [{"ttl": "1h", "inputTokens": 100_000}],
    }
    assert usd(priced("mine", bedrock, rates)) == 1.00


def test_a_local_model_is_free_and_a_custom_address_proves_nothing(priced):
    assert usd(priced("deepseek-r1:14b", CHAT, provider="ollama")) == 0
    assert usd(priced("deepseek-r1:14b", tokens=9, provider="LMStudio")) == 0
    assert usd(priced("me/mine:free", CHAT, provider="openrouter")) == 0
    assert usd(priced("gpt-4o", CHAT, provider="custom")) == 0.27
    assert usd(priced("gpt-4o", CHAT, 'local_providers = ["custom"]', provider="custom")) == 0
    assert usd(priced("mine:cloud", CHAT, provider="ollama")) is None
    assert usd(priced("mine", CHAT, provider="ollama-cloud")) is None
    assert usd(priced("deepseek-r1:14b", CHAT, OWN, provider="ollama")) == 0.12


@pytest.mark.parametrize(
    ("toml", "assumed"),
    [("", 0.55), ('action = "pass"', 0), ("rates = { input = 1, output = 10 }", 0.12)],
)
def test_an_unknown_model_has_no_cost_and_limits_assume_one(priced, toml, assumed):
    spend = priced("new", PLAIN, f"[unknown_models]\n{toml}").spend
    assert (spend.cost_usd, spend.unpriced_calls, kinds(spend)) == (None, 1, [0, 0, 0, 0])
    assert spend.assumed_nano_usd / NANO_PER_USD == assumed


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_a_call_with_no_usage_is_estimated_from_its_prompt_and_reply(priced, usage):
    call = priced("gpt-4o", usage, tokens=2000, context_tokens=100_000)
    assert (usd(call), call.spend.billed_tokens, call.estimated) == (0.27, 102_000, True)


def test_a_bare_count_stays_unpriced_and_limits_take_it_for_output_if_it_names_a_model(priced):
    spends = [priced(model, tokens=2000).spend for model in ("gpt-4o", None)]
    assert [(s.cost_usd, s.assumed_nano_usd) for s in spends] == [(None, 20_000_000), (None, 0)]
