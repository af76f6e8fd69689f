"""Limits in dollars, with models that are unknown, free or under a subscription."""

import pytest

from skilld.client import Client

CAP = '[[caps]]\nname = "pot"\nper = "month"\nmax_cost_usd = 1.0\n'
RATES = "[prices.paid]\ninput = 5\noutput = 25\n[prices.gratis]\ninput = 0\noutput = 0\n"
# $0.55, at the rates above and at those that are assumed of an unknown model.
USAGE = {"input_tokens": 100_000, "output_tokens": 2000}


def work(wire, model, usage=USAGE, skill="job", **charge):
    run = wire.call("admit", skill=skill)["run"]
    answer = wire.call("charge", run=run, model=model, usage=usage, **charge)
    wire.call("finish", run=run)
    return answer


def pot(wire):
    return wire.call("caps")["caps"][0]


def test_an_unknown_model_meets_budgets_caps_and_reservations_at_an_estimate(sandbox):
    wire = sandbox.serve(CAP + "[skills.small]\nbudget = { max_cost_usd = 0.5 }")
    assert work(wire, "new", skill="small")["reason"] == "budget_exceeded"
    (line,) = sandbox.ledger()
    assert (line["cost_usd"], line["unpriced_calls"], line["assumed_usd"]) == (None, 1, 0.55)

    ask = {"run": wire.call("admit", skill="job")["run"], "model": "new", "reserve": 2000}
    assert wire.call("checkpoint", **ask, context_tokens=10_000)["verdict"] == "go"
    assert (pot(wire)["spent"], pot(wire)["reserved"]) == ({"cost_usd": 0.55}, {"cost_usd": 0.1})
    assert wire.call("checkpoint", **ask, context_tokens=100_000)["reason"] == "cap_exceeded"


@pytest.mark.parametrize("per", ["month", "5h"])
def test_caps_marks_dollars_that_estimate_or_leave_out_a_call_until_a_reset(sandbox, per):
    wire = sandbox.serve(CAP.replace("month", per) + RATES)
    work(wire, "new")
    work(wire, None, usage=None, tokens=9)
    work(wire, "paid", usage={"input_tokens": 2000})
    assert (pot(wire)["estimated_calls"], pot(wire)["uncounted_calls"]) == (1, 1)
    shown = sandbox.cli("caps").stdout
    assert "~$0.56+" in shown
    assert "includes estimates" in shown
    assert "has spent an estimated $1.11" in work(wire, "new")["message"]

    wire.call("adjust_cap", name="pot", reset=True)
    assert (pot(wire)["estimated_calls"], pot(wire)["uncounted_calls"]) == (0, 0)


def test_the_operator_can_refuse_an_unknown_model_where_dollars_are_limited(sandbox):
    wire = sandbox.serve(f'{CAP}skill = "job"\n[unknown_models]\naction = "refuse"')
    assert work(wire, "new", skill="unlimited")["verdict"] == "go"
    assert work(wire, "new")["reason"] == "unpriced_model"
    assert work(wire, "gpt-4o-mini")["verdict"] == "go"
    answer = wire.call(
        "checkpoint", run=wire.call("admit", skill="job")["run"], model="new", reserve=1
    )
    assert answer["reason"] == "unpriced_model"
    assert "The model new has no known price" in answer["message"]


def test_calls_with_no_usage_are_estimated_from_the_prompt_that_was_asked_for(sandbox):
    wire = sandbox.serve(CAP + RATES)
    run, calls = wire.call("admit", skill="job")["run"], 0
    ask = {"run": run, "model": "paid", "reserve": 500, "context_tokens": 12_000}
    while calls < 50 and wire.call("checkpoint", **ask)["verdict"] == "go":
        wire.call("charge", run=run, model="paid", tokens=40, estimated=True)
        calls += 1
    line = wire.call("finish", run=run)
    assert (calls, line["reason"], line["estimated"]) == (16, "cap_exceeded", True)
    assert (line["input_tokens"], line["cost_usd"]) == (16 * 12_000, pytest.approx(16 * 0.061))


def test_a_spent_dollar_cap_lets_a_turn_go_on_with_a_free_model_and_no_other(sandbox):
    wire = sandbox.serve(CAP + RATES)
    work(wire, "paid", cost_usd=2)
    client = Client(sandbox.socket, state=sandbox.state, timeout_seconds=30)
    with client.turn() as turn:
        turn.paste("briefing", 10)
        verdicts = [turn.poll().verdict]
        for load in ("notes", None):
            verdicts.append(turn.before_model("gratis").verdict)
            turn.after_model(USAGE, model="gratis")
            verdicts.append(turn.before_tool("view", load=load).verdict)
        assert (verdicts, turn.skills) == (["go"] * 5, ["briefing", "notes"])
        assert turn.before_model("paid").reason == "cap_exceeded"
    for model in ("paid", "new", None):
        with client.turn() as turn:
            decision = turn.before_model(model)
            assert (decision.verdict, decision.reason) == ("stop", "cap_exceeded")
    with client.turn() as turn:
        turn.before_model("gratis")
        turn.after_model(USAGE, model="paid")
        assert turn.before_tool("view").reason == "cap_exceeded"
    assert wire.call("admit", skill="script")["reason"] == "cap_exceeded"


def test_a_line_keeps_each_model_each_kind_of_token_and_subscriptions_apart(sandbox):
    wire = sandbox.serve(f'{RATES}[subscriptions]\nproviders = ["plan-*"]\nprofiles = ["home"]')
    run = wire.call("admit", skill="job")["run"]
    advice = [USAGE | {"type": "advisor_message", "model": "paid"}]
    wire.call("charge", run=run, model="gratis", usage=USAGE | {"iterations": advice})
    wire.call("charge", run=run, model="paid", usage=USAGE, subscription=True)
    wire.call("charge", run=run, model="paid", usage=USAGE, provider="plan-max")
    line = wire.call("finish", run=run)
    assert (line["cost_usd"], line["input_usd"], line["output_usd"]) == (1.65, 1.5, 0.15)
    assert (line["subscription_calls"], line["subscription_usd"]) == (2, 1.1)
    assert line["models"]["paid"]["input_tokens"] == 300_000

    run = wire.call("admit", skill="job", profile="home")["run"]
    wire.call("charge", run=run, model="paid", usage=USAGE)
    assert wire.call("finish", run=run)["subscription_usd"] == 0.55
