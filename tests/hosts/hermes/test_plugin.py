"""The plugin and the real daemon, for what Hermes 0.19.0 cannot be made to do on demand.

Nothing here offers Hermes' private names, so this is also the plugin without them.
"""

import json
from types import SimpleNamespace

import pytest

from skilld.hosts.hermes.adapter.model_calls import retry_after_ms
from skilld.hosts.hermes.adapter.plugin import Plugin
from tests.hosts.hermes.scripts import line_of, runs

IDS = {"session_id": "s", "task_id": "t", "turn_id": "1"}
USAGE = {"prompt_tokens": 900, "completion_tokens": 9}


@pytest.fixture
def plugin(sandbox, monkeypatch):
    monkeypatch.setenv("SKILLD_PATIENCE_MS", "20000")
    plugin = Plugin(str(sandbox.socket), str(sandbox.state), lambda: "p")
    yield plugin
    plugin.turns.end_all()


def call_model(plugin, *messages, usage=USAGE, **ids):
    request = {"messages": [{"role": role, "content": text} for role, text in messages]}
    response = {"choices": [{"message": {"content": "Word. " * 100}}], "usage": usage}
    return plugin.llm_execution(request, lambda _: response, **{**IDS, **ids})


def view(plugin, name, **result):
    result = json.dumps({"success": True, "name": name, **(result or {"description": "Body."})})
    return plugin.tool_execution("skill_view", {"name": name}, lambda _: result, **IDS)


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
    plugin.on_session_end(**IDS, completed=True)
    assert runs(sandbox) == [("b", "ok"), ("a", "ok"), (None, "ok")]


def test_a_deferred_body_arrives_although_hermes_would_send_it_only_once(plugin, sandbox):
    sandbox.skill("urgent", "priority: 90")
    sandbox.serve()
    call_model(plugin, ("user", "Go."))
    view(plugin, "urgent")
    assert "Body." not in view(plugin, "blog")
    plugin.tool_execution("skill_done", {}, None, **IDS)
    assert "Body." in view(plugin, "blog", dedup=True)


def test_a_provider_that_reports_no_usage_is_charged_an_estimate(plugin, sandbox):
    sandbox.serve()
    call_model(plugin, ("user", "Go."), usage=None)
    plugin.on_session_end(**IDS, completed=True)
    line = line_of(sandbox, None)
    assert line["estimated"]
    assert line["tokens"] == pytest.approx(150, rel=0.1)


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


def test_usage_that_the_daemon_cannot_read_is_charged_as_an_estimate(plugin, sandbox):
    sandbox.serve()
    call_model(plugin, ("user", "Go."), usage={"words": 7})
    plugin.on_session_end(**IDS, completed=True)
    line = line_of(sandbox, None)
    assert (line["estimated"], line["model_calls"]) == (True, 1)


def test_two_turns_that_run_at_once_in_one_session_do_not_end_each_other(plugin, sandbox):
    sandbox.serve()

    def run_conversation(turn_id, meanwhile):
        call_model(plugin, ("user", "Go."), turn_id=turn_id)
        meanwhile()
        call_model(plugin, ("user", "Go."), turn_id=turn_id)
        plugin.on_session_end(turn_id=turn_id, completed=True)

    run_conversation("1", lambda: run_conversation("2", lambda: None))
    assert [(line["outcome"], line["model_calls"]) for line in sandbox.ledger()] == [("ok", 2)] * 2
