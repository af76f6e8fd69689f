"""`plan` and `activate` on the real daemon."""

import os
import signal

import pytest

from tests.support.daemon import RpcError, eventually, write_skill
from tests.support.metrics import scraped


def loads(plan):
    return {entry["name"]: entry["load"] for entry in plan["skills"]}


def test_a_plan_has_no_bodies_and_each_lane_has_its_own_snapshot(sandbox):
    sandbox.skill("a", "tier: meta", body="Old secret.")
    daemon = sandbox.serve()
    assert "secret" not in str(daemon.call("plan", lane="1"))
    assert daemon.call("activate", lane="1", skill="a")["body"] == "Old secret."

    sandbox.skill("a", "tier: meta", body="New secret.")
    sandbox.skill("b")
    assert loads(daemon.call("plan", lane="2")) == {"a": "body", "b": "line"}
    assert daemon.call("activate", lane="1", skill="a")["reason"] == "stale_capability"
    assert daemon.call("activate", lane="1", skill="b")["reason"] == "not_found"
    assert daemon.call("activate", lane="2", skill="a")["body"] == "New secret."
    daemon.call("plan", lane="1")
    assert daemon.call("activate", lane="1", skill="a")["body"] == "New secret."
    assert daemon.call("activate", lane="never planned", skill="b")["verdict"] == "go"


def test_bad_files_and_bad_requests_get_answers_and_the_daemon_lives(sandbox):
    paths = [sandbox.skill(name) for name in ("gone", "pipe", "folder")]
    odd = sandbox.skill("odd").parent
    odd = odd.rename(odd.with_name(os.fsdecode(b"caf\xe9"))) if os.uname()[0] == "Linux" else odd
    paths.append(odd / "SKILL.md")
    daemon = sandbox.serve("loading.max_index_tokens = 1000")
    assert len(daemon.call("plan", lane="1", prompt="work " * 150_000)["skills"]) == 4
    for path in paths:
        path.unlink()
    os.mkfifo(paths[1])
    paths[2].mkdir()
    for name in ("gone", "pipe", "folder", "odd"):
        assert daemon.call("activate", lane="1", skill=name)["reason"] == "stale_capability"
    for params in ({}, {"lane": "1", "workdir": "here"}, {"lane": "1", "tools": "bash"}):
        with pytest.raises(RpcError) as refusal:
            daemon.call("plan", **params)
        assert refusal.value.code == -32602
    assert daemon.call("plan", lane="1")["skills"] == []


def test_a_lane_keeps_its_profile_and_project_and_plans_may_overlap(sandbox):
    write_skill(sandbox.home / ".claude/skills", "mine", "tier: engineering")
    write_skill(sandbox.folder / "app/.claude/skills", "ours")
    daemon = sandbox.serve(discover=True)
    place = {"profile": "claude-code", "workdir": str(sandbox.folder / "app")}
    daemon.call("plan", lane="1", tools=["Bash"], **place)
    wires = [sandbox.connect() for _ in range(20)]
    asked = [(wire, wire.send("plan", lane="1")) for wire in wires]
    for wire, request in asked:
        assert loads(wire.result(request)) == {"mine": "body", "ours": "line"}
    assert daemon.call("plan", lane="2")["skills"] == []


def test_observe_mode_changes_no_prompt_and_says_what_would_happen(sandbox):
    sandbox.skill("house", "tier: meta")
    sandbox.skill("sketch", "tier: creative")
    daemon = sandbox.serve('mode = "observe"')
    plan = daemon.call("plan", lane="1")
    assert [(e["load"], e["would_load"]) for e in plan["skills"]] == [
        ("line", "body"),
        ("line", "hidden"),
    ]
    sandbox.skill("sketch", "tier: creative", body="Changed.")
    answer = daemon.call("activate", lane="1", skill="sketch")
    assert (answer["body"], answer["would_stop"]) == ("Changed.", "explicit_only")

    sandbox.config.write_text("")
    sandbox.process.send_signal(signal.SIGHUP)
    eventually(lambda: loads(daemon.call("plan", lane="2"))["house"] == "body")


def test_an_oversized_meta_tier_is_logged_once_and_the_plan_is_measured(sandbox):
    sandbox.skill("house", body="x" * 20_000)
    daemon = sandbox.serve('skills.house.tier = "meta"', metrics=True)
    for lane in "12":
        assert "house (5,000)" in daemon.call("plan", lane=lane)["warnings"][0]
    assert sandbox.log.read_text().count("house (5,000)") == 1
    assert scraped(sandbox).total("skilld_prompt_tokens", tier="meta", load="body") == 5000
