"""The prompt that the real Hermes sends follows the plan."""

import json
import re
import subprocess
from itertools import pairwise

import pytest

from skilld.tokens import estimate_tokens
from tests.hosts.hermes.scripts import await_lines, runs, shell, view
from tests.hosts.hermes.test_routes import post
from tests.support.daemon import free_port, write_skill
from tests.support.hermes import API_MODES
from tests.support.model_server import say, steps, text_of, use

pytestmark = pytest.mark.integration

SMALL_INDEX = "[loading]\nmax_index_tokens = 1500"


def index_of(call):
    return re.search(r"<available_skills>\n(.*)</available_skills>", call.system, re.S)[1]


def listed(call):
    return re.findall(r"^    - ([\w-]+)", index_of(call), re.M)


def as_cached(call):
    """What a provider's cache compares. The marks that ask for caching move with each request."""
    return [call.system, *((m.get("role"), text_of(m.get("content"))) for m in call.messages)]


def write_many(hermes, count):
    names = [f"chore-{number:03}" for number in range(count)]
    for number, name in enumerate(names):
        folder = hermes.root / f"skills/group-{number % 16}"
        description = f"Handles the routine task number {number} from start to end, with care."
        write_skill(folder, name, description=description, body=f"Steps of {name}.")
        (folder / "DESCRIPTION.md").write_text(f"---\ndescription: {'Odd jobs. ' * 20}\n---\n")
    return names


def test_incident_attaching_changes_no_byte_for_plain_skills_or_a_profile_without_tools(
    hermes, sandbox, model
):
    write_many(hermes, 20)
    hermes.skill("conditional", "metadata: {hermes: {requires_toolsets: [absent]}}")
    hermes.profile("bare", platform_toolsets={"cli": []})
    hermes.attach()
    hermes.skill("house", "tier: meta\npriority: 90", profile="bare")
    sandbox.serve(discover=True)
    for profile in ("default", "bare"):
        for env in ({}, {"SKILLD_DISABLE": "1"}):
            hermes.ask("Do the conditional routine task number 7.", profile=profile, env=env)

    governed, plain, governed_bare, plain_bare = model.calls
    assert runs(sandbox) == [(None, "ok")] * 2
    assert (len(listed(governed)), plain_bare.tools) == (20, [])
    assert json.dumps(governed.body) == json.dumps(plain.body)
    assert json.dumps(governed_bare.body) == json.dumps(plain_bare.body)


@pytest.mark.parametrize("api_mode", API_MODES)
def test_incident_skill_done_is_called_by_name_and_the_deferred_body_arrives(
    hermes, sandbox, model, api_mode
):
    hermes.profile("default", api_mode)
    hermes.attach()
    hermes.skill("incident", "priority: 90")
    hermes.skill("blog", "priority: 20", body="Write the post.")
    sandbox.serve(discover=True)
    model.script = steps(view("incident"), view("blog"), use("skill_done"), view("blog"), say("Ok"))

    assert hermes.ask("Go.", "-t", "skills").stdout == "Ok\n"
    assert all(call.tools.count("skill_done") == 1 for call in model.calls)
    _, deferred, done, loaded = model.calls[-1].results
    assert "[skilld: deferred]" in deferred
    assert "skill_done" in deferred
    assert "Write the post." not in deferred
    assert '"blog" was deferred. You may load it now' in done
    assert "Write the post." in loaded
    assert runs(sandbox) == [("incident", "ok"), ("blog", "ok"), (None, "ok")]


def test_every_skill_is_listed_or_named_with_its_reason(hermes, sandbox, model):
    names = [*write_many(hermes, 100), "sketch", "deploy", "off"]
    hermes.skill("sketch", "tier: creative")
    hermes.skill("deploy", "disable-model-invocation: true")
    hermes.skill("off")
    for folder in (hermes.root / "skills").glob("group-*"):
        (folder / "DESCRIPTION.md").unlink()
    shadowed = write_skill(sandbox.library, "chore-000")
    hermes.profile("default", skills={"disabled": ["off"], "external_dirs": [str(sandbox.library)]})
    hermes.attach()
    sandbox.serve(SMALL_INDEX, discover=True)
    hermes.ask("Go.")

    (profile,) = json.loads(sandbox.cli("context", "--json").stdout)["profiles"]
    reasons = {s["name"]: s["reason"] for s in profile["skills"] if s["load"] == "hidden"}
    left_out = {entry["path"]: entry["reason"] for entry in profile["left_out"]}
    assert sorted([*listed(model.calls[0]), *reasons, "off"]) == sorted(names)
    assert set(reasons.values()) == {"index_budget", "explicit_only", "manual_only"}
    assert "switched off" in left_out[str(hermes.root / "skills/off/SKILL.md")]
    assert "shadowed" in left_out[str(shadowed)]
    sent = estimate_tokens(index_of(model.calls[0]))
    assert profile["after"]["index"] == pytest.approx(sent, rel=0.1)


def test_the_prefix_is_byte_identical_over_20_turns_and_a_new_skill_is_announced(
    hermes, sandbox, model
):
    write_many(hermes, 120)
    hermes.skill("house", "tier: meta", body="Be brief.")
    port, key = free_port(), "made-up-key-0123456789abcdef0123456789"
    api = {"enabled": True, "extra": {"host": "127.0.0.1", "port": port, "key": key}}
    hermes.profile("default", platforms={"api_server": api})
    hermes.attach()
    sandbox.serve(SMALL_INDEX, discover=True)
    hermes.start("gateway", "run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def turn(text, session):
        payload = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
        headers = {"Authorization": f"Bearer {key}", "X-Hermes-Session-Id": session}
        post(port, "/v1/chat/completions", payload, headers)

    for number in range(20):
        if number == 12:
            hermes.skill("aardvark", "priority: 60", description="Feeds the animals.")
            hermes.skill("house", "tier: meta", body="Be long.")
        if number == 14:
            sandbox.stop()
        if number == 16:
            sandbox.serve(discover=True)
        turn("Tell me of 111." if number % 10 == 5 else "And then?", "long")

    sent = [as_cached(call) for call in model.calls]
    assert len(sent) == 20
    assert len(sent[-1]) > 40
    assert all(before == after[: len(before)] for before, after in pairwise(sent))
    assert len({json.dumps(call.body["tools"]) for call in model.calls}) == 1
    assert "Be brief." in sent[0][0]
    assert [n for n, call in enumerate(sent) if "aardvark: Feeds" in call[-1][1]] == [12]
    assert [n for n, call in enumerate(sent) if "chore-111: Handles" in call[-1][1]] == [5]

    turn("Hello.", "another")
    assert "aardvark: Feeds" in model.calls[-1].text


@pytest.mark.parametrize("api_mode", API_MODES)
def test_each_tier_loads_by_its_rule_and_a_resumed_conversation_keeps_its_prefix(
    hermes, sandbox, model, api_mode
):
    hermes.profile("default", api_mode)
    hermes.attach()
    for name, frontmatter in {
        "house": "tier: meta",
        "tty": "tier: platform\ntransports: [cli]",
        "chatty": "tier: platform\ntransports: [discord]",
        "git": "tier: engineering",
        "plain": "",
        "sketch": "tier: creative",
    }.items():
        hermes.skill(name, frontmatter, body=f"Body of {name}.")
    hermes.skill("invoices", "tier: domain", body="Body of it.", description="Chase late invoices.")
    sandbox.serve(discover=True)

    hermes.run("chat", "-Q", "-q", "Chase the late invoices.")
    hermes.skill("later", description="Came later.")
    hermes.skill("secret", "tier: creative")
    hermes.run("chat", "-Q", "-q", "Thanks.", "--continue")

    first, second = model.calls
    assert re.findall(r"Body of (\w+)", first.system) == ["house", "tty", "git"]
    assert sorted(listed(first)) == ["invoices", "plain"]
    assert "Body of it." in first.prompt
    assert as_cached(second)[: len(as_cached(first))] == as_cached(first)
    assert second.text.count("Body of it.") == 1
    assert as_cached(second)[-1][1].count("later: Came later.") == 1
    assert "secret" not in as_cached(second)[-1][1]
    assert [skill for skill, _ in runs(sandbox)] == ["invoices", None, None]


def test_a_load_brings_its_dependencies_or_is_refused_with_the_reason(hermes, sandbox, model):
    hermes.skill("base", body="Body of base.")
    hermes.skill("middle", "depends_on: [base]", body="Body of middle.")
    hermes.skill("top", "depends_on: [middle]", body="Body of top.")
    hermes.skill("huge", body="Word. " * 1000)
    hermes.skill("deploy", "disable-model-invocation: true", body="Body of deploy.")
    hermes.skill("sketch", "tier: creative", body="Body of sketch.")
    edited = hermes.skill("edited", body="Old body.")
    sandbox.serve("[loading]\nmax_activated_tokens = 1000", discover=True)

    def edit_from_outside(_):
        hermes.skill("edited", body="Another's body.")
        return view("edited")

    model.script = steps(
        *(view("top"), view("huge"), view("deploy"), view("sketch"), use("skills_list")),
        edit_from_outside,
        shell(f"echo 'Own line.' >> {edited}"),
        view("edited"),
        say("Done."),
    )
    hermes.ask("Go.")

    top, huge, deploy, sketch, listing, stale, _, fresh = model.calls[-1].results
    assert re.findall(r"Body of (\w+)", top) == ["top", "base", "middle"]
    assert "context_budget" in huge
    assert "1,500 tokens" in huge
    assert "explicit_only" in deploy
    assert "Body of sketch." in sketch
    assert {"deploy", "sketch"}.isdisjoint(s["name"] for s in json.loads(listing)["skills"])
    assert "stale_capability" in stale
    assert "Own line." in fresh
    assert [skill for skill, _ in runs(sandbox)] == ["edited", "sketch", "top", None]


def test_a_person_invokes_a_hidden_skill_and_its_dependencies_come_too(hermes, sandbox, model):
    hermes.skill("base", body="Body of base.")
    hermes.skill("deploy", "disable-model-invocation: true\ndepends_on: [base]", body="Body of it.")
    sandbox.serve(discover=True)

    hermes.ask("/deploy now")
    hermes.chat().enter("/deploy now")
    await_lines(sandbox, 4)

    for call in model.calls:
        assert listed(call) == ["base"]
        assert sorted(re.findall(r"Body of (\w+)", call.prompt)) == ["base", "it"]
    assert runs(sandbox) == [("deploy", "ok"), (None, "ok")] * 2
