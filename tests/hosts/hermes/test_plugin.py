"""The plugin and the real daemon, for what Hermes 0.19.0 cannot be made to do on demand.

Hermes' private names are absent unless a test offers one, so this is also the plugin without them.
"""

import contextvars
import json
import signal
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from skilld.hosts.hermes.adapter import internals
from skilld.hosts.hermes.adapter.model_calls import retry_after_ms
from skilld.hosts.hermes.adapter.plugin import Plugin, register
from tests.hosts.hermes.scripts import await_lines, line_of, runs

IDS = {"session_id": "s", "task_id": "t", "turn_id": "1"}
USAGE = {"prompt_tokens": 900, "completion_tokens": 9}
TOOLS = [{"type": "function", "function": {"name": "skill_view"}}]
NEWS = (
    "Go.\n\n[System: The skills available in this conversation changed after its system prompt "
    "was built.\nNow available (load with skill_view(name) when relevant):{}]"
)


@pytest.fixture
def plugin(sandbox, monkeypatch):
    monkeypatch.setenv("SKILLD_PATIENCE_MS", "20000")
    plugin = Plugin(str(sandbox.socket), str(sandbox.state), lambda: "p")
    yield plugin
    plugin.turns.end_all()


@pytest.fixture
def offer(monkeypatch):
    """Stands in for one of Hermes' modules."""

    def offer(module, **names):
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(**names))
        return sys.modules[module]

    return offer


def call_model(plugin, *messages, usage=USAGE, served=None, **call):
    """Returns the request that would reach the provider."""
    said = [{"role": role, "content": text} for role, text in messages or [("user", "Go.")]]
    reply = {"choices": [{"message": {"content": "Word. " * 100}}], "usage": usage, "model": served}
    send = Mock(return_value=reply)
    plugin.llm_execution({"messages": said, "tools": TOOLS}, send, **{**IDS, **call})
    return send.call_args and send.call_args.args[0]


def view(plugin, name, turn_id="1", **result):
    result = json.dumps({"success": True, "name": name, **(result or {"description": "Body."})})
    ids = {**IDS, "turn_id": turn_id}
    return plugin.tool_execution("skill_view", {"name": name}, lambda _: result, **ids)


def end(plugin, turn_id="1"):
    plugin.on_session_end(turn_id=turn_id, completed=True)


def test_a_step_costs_two_requests(plugin, sandbox, monkeypatch):
    sandbox.serve()
    call_model(plugin)
    asked, call = [], sys.modules["skilld.client.connection"].Connection.call

    def counted(connection, method, **params):
        asked.append(method)
        return call(connection, method, **params)

    monkeypatch.setattr("skilld.client.connection.Connection.call", counted)
    for _ in range(3):
        plugin.tool_execution("terminal", {"command": "true"}, lambda _: "{}", **IDS)
        call_model(plugin)
    renewals = ("hello", "turn.poll")
    assert [each for each in asked if each not in renewals] == ["turn.tool", "turn.model"] * 3


def test_an_auto_loaded_skill_runs_in_each_turn_and_a_new_turn_ends_the_last(plugin, sandbox):
    sandbox.serve()
    system = ("system", '[IMPORTANT: The "house" skill is auto-loaded via config.]\nBody.')
    call_model(plugin, system, ("user", "Hi."))
    call_model(plugin, system, ("user", "Hi."), ("assistant", "Hi."), ("user", "So?"), turn_id="2")
    plugin.api_request_error(turn_id="2", retryable=False)
    assert [skill for skill, _ in runs(sandbox)] == ["house", None, "house", None]
    assert runs(sandbox)[-1] == (None, "error")


def test_a_body_that_was_pruned_may_be_read_again_and_again(plugin, sandbox):
    sandbox.serve()
    for name in "ababab":
        call_model(plugin, ("tool", "[Old tool output cleared]"))
        assert "Body." in view(plugin, name)
    end(plugin)
    assert runs(sandbox) == [("b", "ok"), ("a", "ok"), (None, "ok")]


def test_incident_a_deferred_body_arrives_next_turn_though_hermes_sends_it_once(plugin, sandbox):
    sandbox.skill("urgent", "priority: 90")
    sandbox.serve()
    call_model(plugin)
    view(plugin, "urgent")
    assert "Body." not in view(plugin, "blog")
    end(plugin)
    assert '"blog" was deferred' in call_model(plugin, turn_id="2")["messages"][-1]["content"]
    assert "Body." in view(plugin, "blog", turn_id="2", dedup=True)


def test_incident_hermes_own_news_of_skills_names_none_that_is_hidden(plugin, sandbox):
    sandbox.skill("sketch", "tier: creative")
    sandbox.skill("plain")
    sandbox.serve()
    system = ("system", "<available_skills>\n    - other: Old.\n</available_skills>")
    sketch, plain = "\n    - sketch: Draws [well]", "\n    - plain: Does [it]"
    for turn_id, rows, expected in [
        ("1", sketch + plain, NEWS.format(plain)),
        ("2", plain + sketch, NEWS.format(plain)),
    ]:
        sent = call_model(plugin, system, ("user", NEWS.format(rows)), turn_id=turn_id)
        assert sent["messages"][1]["content"] == expected
    sent = call_model(plugin, system, ("user", NEWS.format(sketch)), turn_id="3")
    assert "[System" not in sent["messages"][1]["content"]


def test_incident_a_call_is_priced_as_served_or_as_the_provider_states(plugin, sandbox):
    sandbox.serve("[prices.house]\ninput = 1000\noutput = 0")
    calls = [
        {"model": "auto", "served": "gpt-4o"},
        {"model": "gpt-4o", "usage": {**USAGE, "cost": 0.192}, "provider": "openrouter"},
        {"model": "house", "served": "gpt-4o"},
        {"model": "gpt-4o", "served": "our-deployment"},
    ]
    for number, call in enumerate(calls):
        call_model(plugin, turn_id=str(number), **call)
        end(plugin, str(number))
    listed = (900 * 2.5 + 9 * 10) / 1e6
    costs = [line["cost_usd"] for line in sandbox.ledger()]
    assert costs == pytest.approx([listed, 0.192, 0.9, listed])


def test_incident_calls_without_usage_are_estimated_and_a_cap_stops_them(plugin, sandbox):
    cap = '[[caps]]\nname = "day"\nper = "day"\nmax_cost_usd = 0.1\n'
    sandbox.serve(cap + "[prices.house]\ninput = 2\noutput = 2")
    prompt = ("user", "Word. " * 8000)
    nothing = (None, {"prompt_tokens": 0, "completion_tokens": 0})
    sent = [call_model(plugin, prompt, usage=nothing[n % 2], model="house") for n in range(15)]
    end(plugin)
    made = len(list(filter(None, sent)))
    assert 3 <= made <= 6
    assert all(line["estimated"] for line in sandbox.ledger())
    prompt_tokens = sum(line["input_tokens"] for line in sandbox.ledger())
    assert prompt_tokens == pytest.approx(made * 12_000, rel=0.1)


def test_side_calls_are_counted_once_before_during_and_after_a_turn(plugin, sandbox, offer):
    sandbox.serve()
    other_profiles = Mock()
    billed = contextvars.ContextVar("accounting", default=(None, "s"))
    record = Mock()
    hermes = offer("agent.aux_accounting", record_aux_usage=record, _accounting=billed)
    home = offer("hermes_constants", get_hermes_home=Mock(return_value="other")).get_hermes_home
    internals.listen_to_side_calls(other_profiles)
    home.return_value = "ours"
    internals.listen_to_side_calls(plugin.side_call)

    def side_call(task):
        hermes.record_aux_usage({"usage": {"prompt_tokens": 50, "completion_tokens": 5}}, task)

    side_call("compression")
    call_model(plugin)
    side_call("vision")
    call_model(plugin)
    end(plugin)
    side_call("title_generation")
    billed.set(None)
    side_call("compression")
    plugin.turns.tidy()

    turn, late, alone = sandbox.ledger()
    assert (turn["input_tokens"], turn["model_calls"]) == (2 * 900 + 2 * 50, 4)
    assert turn["tokens"] == 2 * 9 + 2 * 5, "a side call's prompt is not the conversation's"
    assert (late["parent"], late["input_tokens"], alone["input_tokens"]) == (turn["run"], 50, 50)
    assert (record.call_count, other_profiles.call_count) == (4, 0)


def test_incident_a_cron_job_has_its_own_folder_and_name_and_the_environment_wins(
    plugin, sandbox, offer, monkeypatch
):
    sandbox.serve()
    jobs = {"a1": {"name": "digest", "prompt": "Read."}, "b2": {"name": "Read.", "prompt": "Read."}}
    offer("cron.jobs", get_job=jobs.get)
    offer("agent.runtime_cwd", resolve_agent_cwd=lambda: sandbox.library.resolve())
    for job in ("a1", "b2", "c3"):
        if job == "c3":
            monkeypatch.setenv("SKILLD_JOB", "chosen")
            monkeypatch.setenv("SKILLD_ORIGIN", "background")
        call_model(plugin, session_id=f"cron_{job}_20260101_090000", platform="cron", turn_id=job)
        end(plugin, job)
    assert [(line["job"], line["origin"]) for line in sandbox.ledger()] == [
        ("digest", "cron"),
        ("b2", "cron"),
        ("chosen", "background"),
    ]
    assert {line["project"] for line in sandbox.ledger()} == {str(sandbox.library.resolve())}


def test_incident_an_agent_that_a_run_started_is_its_child(plugin, sandbox, monkeypatch):
    outer = sandbox.serve().call("admit", skill="outer", origin="cron", job="nightly")["run"]
    monkeypatch.setenv("SKILLD_RUN", outer)
    call_model(plugin, platform="cli")
    end(plugin)
    line = line_of(sandbox, None)
    assert (line["parent"], line["origin"], line["job"]) == (outer, "cron", "nightly")


def test_incident_a_turn_that_ends_while_the_daemon_restarts_is_ok(plugin, sandbox):
    sandbox.skill("a", "writes_to: [/srv/roster]")
    sandbox.serve()
    call_model(plugin)
    view(plugin, "a")
    sandbox.stop(signal.SIGKILL)
    call_model(plugin)
    end(plugin)
    daemon = sandbox.serve()
    await_lines(sandbox, 2)
    assert runs(sandbox) == [("a", "ok"), (None, "ok")]
    assert daemon.call("status")["runs"] == []


def test_two_turns_that_run_at_once_in_one_session_do_not_end_each_other(plugin, sandbox):
    sandbox.serve()

    def run_conversation(turn_id, meanwhile):
        call_model(plugin, turn_id=turn_id)
        meanwhile()
        call_model(plugin, turn_id=turn_id)
        end(plugin, turn_id)

    run_conversation("1", lambda: run_conversation("2", lambda: None))
    assert [(line["outcome"], line["model_calls"]) for line in sandbox.ledger()] == [("ok", 2)] * 2
    assert {line["conversation"] for line in sandbox.ledger()} == {"hermes:s"}


def test_incident_an_isolated_plugin_says_that_it_governs_nothing(monkeypatch, capfd):
    monkeypatch.setenv("HERMES_PLUGIN_HOST_PROCESS", "1")
    register(context := Mock())
    assert context.method_calls == []
    assert "ungoverned" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("headers", "ms"),
    [
        ({"retry-after": "2"}, 2000),
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1500),
        ({"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}, 3_600_000),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, ms):
    assert retry_after_ms(SimpleNamespace(response=SimpleNamespace(headers=headers))) == ms
