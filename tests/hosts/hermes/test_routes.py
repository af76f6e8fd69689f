"""Each way into the real Hermes' context gives a skill exactly one run."""

import hashlib
import hmac
import json
import subprocess
import urllib.request

import pytest

from tests.hosts.hermes.scripts import (
    assert_ledger_adds_up,
    await_lines,
    line_of,
    runs,
    view,
)
from tests.support.daemon import eventually, free_port
from tests.support.hermes import PATIENCE_SECONDS
from tests.support.model_server import say, steps

pytestmark = pytest.mark.integration

LONG_BODY = "Weigh every word. " * 400


def turns(sandbox):
    """The skills of each ended turn, in the order in which they were loaded."""
    found, skills = [], []
    for line in sandbox.ledger():
        if line["skill"] is None:
            found.append(skills)
            skills = []
        else:
            skills.insert(0, line["skill"])
    return found


def test_typed_stacked_bundled_and_preloaded_skills_each_give_one_run(hermes, sandbox, model):
    for name in ("house", "a", "b", "c", "d", "e"):
        hermes.skill(name, body=LONG_BODY if name in ("house", "a") else "Brief.")
    (hermes.root / "skill-bundles").mkdir()
    (hermes.root / "skill-bundles/kit.yaml").write_text("name: kit\nskills: [d, e]\n")
    sandbox.serve(discover=True)

    chat = hermes.chat("-s", "house")
    for count, line in enumerate(("/a go", "/b /c go", "/kit go", "And now?"), 1):
        chat.enter(line)
        eventually(lambda count=count: len(turns(sandbox)) == count, PATIENCE_SECONDS)

    assert turns(sandbox) == [["house", "a"], ["house", "b", "c"], ["house", "d", "e"], ["house"]]
    body_tokens = len(LONG_BODY) / 4
    first, *later = (line["tokens"] for line in sandbox.ledger() if line["skill"] == "house")
    assert first == pytest.approx(body_tokens, rel=0.15)
    assert max(later) < body_tokens / 4
    assert line_of(sandbox, "a")["tokens"] == pytest.approx(body_tokens, rel=0.15)
    assert sandbox.ledger()[-1]["carried_skill"] == "e"
    assert_ledger_adds_up(sandbox, model)


def test_incident_a_cron_job_has_its_name_and_folder_and_its_skills_pay_for_their_bodies(
    hermes, sandbox, model
):
    long = hermes.skill("long-read", body=LONG_BODY).parent
    (long.parent / "media").mkdir()
    long.rename(long.parent / "media/folder")
    hermes.skill("short")
    sandbox.serve(discover=True)
    model.script = steps(view("short"), say("Sent."))

    (folder := sandbox.folder / "shop").mkdir()
    options = ("--name", "stock-take", "--workdir", str(folder))
    hermes.run(*hermes.cron_job("Nightly", "media/folder", "short", options=options))
    owners = {(line["host"], line["job"], line["project"]) for line in sandbox.ledger()}
    assert owners == {("hermes", "stock-take", str(folder.resolve()))}
    assert turns(sandbox) == [["long-read", "short"]]
    difference = line_of(sandbox, "long-read")["tokens"] - line_of(sandbox, "short")["tokens"]
    assert difference == pytest.approx(len(LONG_BODY) / 4, rel=0.15)
    assert {line["origin"] for line in sandbox.ledger()} == {"cron"}
    assert_ledger_adds_up(sandbox, model)


def test_a_skill_viewed_under_each_of_its_names_has_one_run(hermes, sandbox, model):
    skill = hermes.skill("storyboard").parent
    (skill.parent / "media").mkdir()
    skill.rename(skill.parent / "media/boards")
    sandbox.serve(discover=True)
    whole_file = view("boards", file_path="SKILL.md")
    model.script = steps(whole_file, view("media/boards"), view("storyboard"), say("Drawn."))

    hermes.ask("Go.")
    assert all("Do the work." in result for result in model.calls[-1].results)
    assert runs(sandbox) == [("storyboard", "ok"), (None, "ok")]
    assert line_of(sandbox, "storyboard")["model_calls"] == 3


def test_a_gateway_governs_webhooks_and_bound_skills_and_streams_the_marker(hermes, sandbox, model):
    hook_port, api_port, key = free_port(), free_port(), "made-up-key-0123456789abcdef0123456789"
    route = {"secret": key, "skills": ["triage"], "prompt": "Look at {title}", "deliver": "log"}
    hook = {"host": "127.0.0.1", "port": hook_port, "routes": {"alert": route}}
    api = {"host": "127.0.0.1", "port": api_port, "key": key}
    platforms = {"webhook": hook, "api_server": api}
    hermes.profile(
        "default", platforms={k: {"enabled": True, "extra": v} for k, v in platforms.items()}
    )
    hermes.attach()
    hermes.skill("triage")
    hermes.skill("barred", "budget: {max_model_calls: 0}")
    sandbox.serve(discover=True)
    hermes.start("gateway", "run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    payload = json.dumps({"title": "disk"}).encode()
    signature = "sha256=" + hmac.new(key.encode(), payload, hashlib.sha256).hexdigest()
    post(hook_port, "/webhooks/alert", payload, {"X-Hub-Signature-256": signature})
    await_lines(sandbox, 2)
    assert turns(sandbox) == [["triage"]]
    assert line_of(sandbox, "triage")["origin"] == "background"

    # A binding needs a chat platform, so its note is sent as the gateway would write it.
    bound = '[IMPORTANT: The "barred" skill is auto-loaded. Follow it.]\n\nDo the work.\n\nHello'
    payload = json.dumps({"stream": True, "messages": [{"role": "user", "content": bound}]})
    events = post(
        api_port, "/v1/chat/completions", payload.encode(), {"Authorization": f"Bearer {key}"}
    )
    assert "[skilld: budget_exceeded]" in events
    await_lines(sandbox, 4)
    assert turns(sandbox) == [["triage"], ["barred"]]
    assert len(model.calls) == 1


def post(port, path, payload, headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Content-Type": "application/json", **headers}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", payload, headers)

    def attempt():
        try:
            with direct.open(request) as response:
                return response.read().decode()
        except urllib.error.URLError as error:
            if not isinstance(error.reason, ConnectionRefusedError):
                raise
            return None

    return eventually(attempt, PATIENCE_SECONDS)


def test_the_chat_command_shows_status_once_it_is_turned_on_and_asks_no_model(
    hermes, sandbox, model
):
    wire, chat = sandbox.serve(discover=True), hermes.chat()
    chat.enter("/skilld")
    eventually(lambda: "This command is off" in chat.screen, PATIENCE_SECONDS)
    sandbox.config.write_text("chat_status = true")
    wire.call("reload")
    chat.enter("/skilld")
    eventually(lambda: "$0.00 in 0 runs" in chat.screen, PATIENCE_SECONDS)
    assert (model.calls, sandbox.ledger()) == ([], [])
