import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from skilld.config import PriceSection
from skilld.errors import SkilldError
from skilld.model import NANO_PER_USD, Spend
from skilld.pricing.prices import Prices, doubtful_rates
from skilld.pricing.terms import Terms

SHORT = Spend(input_tokens=901, cache_read_tokens=7001, cache_write_tokens=303, output_tokens=77)
LONG = Spend(input_tokens=90_001, cache_read_tokens=400_003, output_tokens=1234)
MILLION_IN = Spend(input_tokens=1_000_000)
NIGHT = datetime(2025, 3, 1, 23, 30, tzinfo=UTC)
NOON = datetime(2027, 1, 4, 12, 0, tzinfo=UTC)


def library_nano_usd(spend, model, provider, when=None, context=None, **more):
    usage = Usage(
        input_tokens=spend.prompt_tokens,
        cache_read_tokens=spend.cache_read_tokens,
        cache_write_tokens=spend.cache_write_tokens,
        output_tokens=spend.output_tokens,
        **more,
    )
    price = calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=when, price_context=context
    )
    return pytest.approx(float(price.total_price * NANO_PER_USD), abs=1)


@pytest.mark.parametrize(("spend", "when"), [(SHORT, NIGHT), (LONG, NOON)])
def test_every_listed_model_costs_what_the_library_says(prices, spend, when):
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            try:
                expected = library_nano_usd(spend, model.id, provider.id, when)
            except LookupError:
                continue
            cost = prices.cost_nano_usd(spend, model.id, provider.id, unix_seconds=when.timestamp())
            assert (cost or 0) == expected, (provider.id, model.id)
            compared += bool(cost)
    assert compared > 2000


@pytest.mark.parametrize(("spend", "when"), [(SHORT, NIGHT), (LONG, NOON)])
def test_every_listed_mode_costs_what_the_library_says(prices, spend, when):
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            quote = prices.quote(model.id, provider.id)
            for variant in model.price_variants or () if quote else ():
                ((key, mode), *_) = variant.when.items()
                if (
                    mode in ("fast", "ultrafast", "priority", "flex", "batch")
                    and "search" not in key
                ):
                    expected = library_nano_usd(spend, model.id, provider.id, when, {key: mode})
                    cost = quote.priced(spend, Terms(mode), when.timestamp()).cost_nano_usd
                    assert cost == expected, (provider.id, model.id, mode)
                    compared += 1
    assert compared > 200


@pytest.mark.parametrize(
    ("model", "provider", "listed", "seller"),
    [
        ("claude-sonnet-4-5-20250929", None, "claude-sonnet-4-5", "anthropic"),
        ("claude-sonnet-4-5[1m]", "anthropic", "claude-sonnet-4-5", "anthropic"),
        ("anthropic/claude-sonnet-4.5", None, "claude-sonnet-4-5", "anthropic"),
        ("anthropic/claude-sonnet-4.5", "nous", "claude-sonnet-4-5", "anthropic"),
        ("anthropic/claude-opus-4-1-20250805", None, "claude-opus-4-1", "anthropic"),
        ("GPT-4o", "custom", "gpt-4o", "openai"),
        ("gpt-4o-20240806", None, "gpt-4o", "openai"),
        ("gpt-4o", "azure", "gpt-4o", "azure"),
        ("models/gemini-2.5-pro", "vertex", "gemini-2.5-pro", "google"),
        ("groq/llama-3.3-70b-versatile", None, "llama-3.3-70b-versatile", "groq"),
        ("openai/gpt-oss-120b:nitro", "openrouter", "openai/gpt-oss-120b", "openrouter"),
        ("z-ai/glm-4.6:online:floor", None, "z-ai/glm-4.6", "openrouter"),
        ("qwen3-coder-plus", "alibaba", "qwen/qwen3-coder-plus", "openrouter"),
        ("us.amazon.nova-pro-v1:0", None, "us.amazon.nova-pro-v1:0", "aws"),
    ],
)
def test_a_model_is_found_under_the_names_that_hosts_give_it(
    prices, model, provider, listed, seller
):
    assert prices.cost_nano_usd(SHORT, model, provider) == library_nano_usd(SHORT, listed, seller)


@pytest.mark.parametrize("tokens", [200_000, 200_001])
def test_the_long_prompt_rate_starts_past_its_threshold(prices, tokens):
    spend = Spend(input_tokens=tokens)
    expected = library_nano_usd(spend, "gemini-2.5-pro", None)
    assert prices.cost_nano_usd(spend, "gemini-2.5-pro", None) == expected


def test_hour_long_cache_writes_cost_more(prices):
    cost = prices.cost_nano_usd(SHORT, "claude-opus-4-1", None, hour_cache_write_tokens=300)
    assert cost == library_nano_usd(SHORT, "claude-opus-4-1", None, cache_write_1h_tokens=300)
    assert cost > prices.cost_nano_usd(SHORT, "claude-opus-4-1", None)


@pytest.mark.parametrize("model", [None, "", "mock", "me/my-model", "whisper-1", "gpt-4o" * 999])
def test_a_model_without_token_rates_is_unpriced_not_free(prices, model):
    assert prices.cost_nano_usd(SHORT, model, None) is None


def test_an_exact_name_beats_a_glob_and_a_later_glob_an_earlier(state):
    rates = {"gpt-4o": 1, "gpt-*": 2, "gpt-4*": 3}
    prices = Prices(state, {name: PriceSection(rate, 0) for name, rate in rates.items()})
    costs = [prices.cost_nano_usd(MILLION_IN, name, None) for name in ("gpt-4o", "gpt-5", "gpt-4")]
    assert costs == [rate * NANO_PER_USD for rate in (1, 2, 3)]


def test_the_operators_rates_need_no_table_and_cache_at_the_input_rate(tmp_path):
    prices = Prices(tmp_path, {"local": PriceSection(input=0.1, output=2, cache_read=0)})
    assert not prices.ready
    assert prices.cost_nano_usd(SHORT, "local", None) == (901 + 303) * 100 + 77 * 2000


def test_a_damaged_table_is_rebuilt_and_earlier_misses_are_forgotten(state, tmp_path):
    (table,) = state.iterdir()
    (tmp_path / table.name).write_bytes(table.read_bytes()[:1000])
    shutil.copy(table, tmp_path / "prices-v1-0.4.0.json")
    prices = Prices(tmp_path, {})
    assert prices.cost_nano_usd(SHORT, "gpt-4o", None) is None
    prices.prepare()
    assert prices.cost_nano_usd(SHORT, "gpt-4o", None) > 0
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [table.read_bytes()]


def test_a_later_start_is_ready_without_loading_the_library(state):
    code = (
        "import sys, pathlib; from skilld.pricing.prices import Prices\n"
        "prices = Prices(pathlib.Path(sys.argv[1]), {})\n"
        "print(prices.ready, 'genai_prices' in sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code, state], text=True)
    assert shown.split() == ["True", "False"]


def install(folder, monkeypatch, version, code=None):
    """Put another version of genai-prices ahead of the real one."""
    record = folder / f"genai_prices-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: genai-prices\nVersion: {version}\n")
    if code is not None:
        (folder / "genai_prices.py").write_text(code)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))


def test_an_upgrade_of_the_library_is_picked_up_by_prices_already_in_use(
    state, tmp_path, monkeypatch
):
    folder = shutil.copytree(state, tmp_path / "state")
    prices = Prices(folder, {})
    install(tmp_path / "site", monkeypatch, "9.0.0")
    assert (prices.ready, prices.is_current) == (True, False)
    prices.prepare()
    assert prices.is_current
    assert [each.name for each in folder.iterdir()] == ["prices-v2-9.0.0.json"]


def test_a_library_with_another_layout_is_named_and_the_earlier_prices_serve(
    state, tmp_path, monkeypatch
):
    install(tmp_path / "site", monkeypatch, "9.0.0", code="")
    prices = Prices(shutil.copytree(state, tmp_path / "state"), {})
    with pytest.raises(SkilldError, match=r"genai-prices 9\.0\.0: ImportError.*upgrade skilld"):
        prices.prepare()
    assert prices.cost_nano_usd(SHORT, "gpt-4o", None) == library_nano_usd(SHORT, "gpt-4o", None)


@pytest.mark.parametrize(("rate", "warnings"), [(3e-6, 1), (0, 0), (0.02, 0)])
def test_a_rate_that_looks_like_the_price_of_one_token_is_warned_of(rate, warnings):
    assert len(doubtful_rates({"mine": PriceSection(input=rate, output=15)})) == warnings
