"""The real Claude Code prices each call itself, so its total is the oracle for the ledger."""

import dataclasses

import pytest

from tests.hosts.claude_code.scripts import shell
from tests.hosts.hermes.scripts import await_lines
from tests.support.model_server import say, steps

pytestmark = pytest.mark.integration

OPUS = "claude-opus-4-8"
PLAIN = {
    "input_tokens": 20_000,
    "cache_read_input_tokens": 0,
    "cache_creation_input_tokens": 0,
    "output_tokens": 2000,
}
CACHED = {"cache_read_input_tokens": 90_000, "cache_creation_input_tokens": 30_000}
HOUR = {
    "cache_creation": {"ephemeral_1h_input_tokens": 20_000, "ephemeral_5m_input_tokens": 10_000}
}
SEARCHES = {"server_tool_use": {"web_search_requests": 7}}
ADVICE = {"type": "advisor_message", "model": OPUS, "input_tokens": 150_000}
ADVISED = {"iterations": [PLAIN | {"type": "message"}, PLAIN | ADVICE]}
FAST, US = {"speed": "fast"}, {"inference_geo": "us"}
KINDS = {
    "plain": (OPUS, {}),
    "cached": (OPUS, CACHED),
    "one-hour writes": (OPUS, CACHED | HOUR),
    "fast": (OPUS, FAST),
    "fast, at an earlier model's rates": ("claude-opus-4-6", FAST),
    "searches": ("claude-sonnet-4-6", SEARCHES),
    "in the US": (OPUS, US),
    "a long prompt": ("claude-haiku-5-5", CACHED),
    "an advisor": ("claude-haiku-4-5", ADVISED),
    "all at once": (OPUS, CACHED | HOUR | FAST | US | SEARCHES | ADVISED),
}


def test_the_ledger_matches_the_hosts_total_for_every_kind_of_usage(claude, sandbox, model):
    sandbox.serve(discover=True)
    hosts = {}
    for kind, (name, usage) in KINDS.items():
        replies = (shell("true"), say("Done."))
        model.script = steps(*(dataclasses.replace(r, usage=PLAIN | usage) for r in replies))
        hosts[kind] = claude.ask("Go", "--model", name)["total_cost_usd"]
        await_lines(sandbox, len(hosts))

    assert len(set(hosts.values())) == len(KINDS)
    ours = dict(zip(KINDS, (line["cost_usd"] for line in sandbox.ledger()), strict=True))
    assert ours == pytest.approx(hosts, rel=0.01)


def test_a_cap_stops_the_default_model_with_no_prices_configured(claude, sandbox, model):
    wire = sandbox.serve('[[caps]]\nname = "pot"\nper = "month"\nmax_cost_usd = 0.1', discover=True)
    usage = PLAIN | {"input_tokens": 8000, "output_tokens": 200}
    model.script = steps(
        *(dataclasses.replace(shell(f"echo {step}"), usage=usage) for step in range(19)),
        say("Done."),
    )
    result = claude.ask("Go")

    await_lines(sandbox, 1)
    assert sandbox.ledger()[0]["reason"] == "cap_exceeded"
    assert len(model.calls) <= 4
    assert (
        wire.call("caps")["caps"][0]["spent"]["cost_usd"] >= round(result["total_cost_usd"], 9) > 0
    )
