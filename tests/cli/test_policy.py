import json
from pathlib import Path

import pytest

from skilld.cli.main import main
from tests.support.daemon import write_skill

CONFIG = """
tiers.creative = {priority = 20, budget = {max_tokens = 20000, max_model_calls = 40}}
tiers.meta.budget = {max_billed_tokens = 7}
skills."blog-*" = {ignore = ["writes_to"], budget = {max_tokens = 8000}}
skills.blog-draft = {budget = {max_cost_usd = 0.3}, on_budget = "hold"}
skills.script.priority = 90
profiles.ops.skills.Blog_Draft = {tier = "meta", ignore = ["priority", "budget"]}
profiles.low.max_priority = 15
origins.cron = {max_priority = 40, hold_seconds = 60, budget = {max_tool_calls = 3}}
jobs."night*".budget = {max_cost_usd = 0.1, max_wall_seconds = "1m"}
caps = [
    {name = "all", per = "day", max_model_calls = 100},
    {name = "by-alias", per = "day", skill = "Blog_Draft", max_model_calls = 100},
    {name = "unattended", per = "5h", origin = "cron", max_model_calls = 100},
    {name = "each-job", per = "day", each = "job", max_model_calls = 100},
    {name = "meta", per = "day", tier = "meta", max_model_calls = 100},
]
quota_reserves = [{provider = "acme", origin = "cron", above_percent = 70}]
"""
MANIFEST = "priority: 70\ntier: creative\nwrites_to: [/srv/blog]\nbudget: {max_tool_calls: 9}"


@pytest.fixture
def policy(sandbox, capsys, monkeypatch):
    sandbox.skill("blog-draft", MANIFEST).parent.rename(sandbox.library / "Blog_Draft")
    sandbox.config.write_text(CONFIG)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)

    def run(skill, *words, **whose):
        flags = [f"--{key}={value}" for key, value in whose.items()]
        assert main(["policy", skill, "--skills", str(sandbox.library), *flags, *words]) == 0
        return capsys.readouterr()

    return run


def sources(output):
    values = json.loads(output.out)["values"].items()
    return {key: (v["value"], v["source"]) for key, v in values if v["source"] != "default"}


def test_policy_agrees_with_what_the_daemon_admits_even_after_an_edit(sandbox, policy):
    wire = sandbox.serve()
    sandbox.config.write_text("skills.blog-draft.priority = 1")
    assert "skilld reload" in policy("blog-draft").err
    for skill in ("blog-draft", "Blog_Draft", "script"):
        for whose in (
            {},
            {"origin": "cron"},
            {"origin": "cron", "job": "nightly"},
            {"profile": "ops"},
            {"profile": "low", "origin": "background"},
        ):
            told = json.loads(policy(skill, "--json", **whose).out)
            values = {key: each["value"] for key, each in told["values"].items()}
            run = wire.call("admit", skill=skill, **whose)["run"]
            [row] = wire.call("status")["runs"]
            limits = {k[4:]: v for k, v in values.items() if k[:4] == "max_" and v is not None}
            if "wall_seconds" in limits:
                limits["wall_ms"] = limits.pop("wall_seconds") * 1000
            assert (told["skill"], values["priority"], values["tier"], limits) == (
                row["skill"],
                row["priority"],
                row["tier"],
                row["limits"],
            )
            assert values["writes_to"] == row["holds"]
            before = calls_by_cap(wire)
            wire.call("checkpoint", run=run, reserve=0)
            wire.call("finish", run=run)
            charged = {
                name for name, calls in calls_by_cap(wire).items() if calls != before.get(name, 0)
            }
            assert {cap["name"] for cap in told["caps"]} == charged


def calls_by_cap(wire):
    return {cap["name"]: cap["spent"].get("model_calls", 0) for cap in wire.call("caps")["caps"]}


def test_each_value_names_the_table_that_won(policy):
    assert sources(policy("blog-draft", "--json", job="nightly")) == {
        "priority": (40, "[origins.cron] max_priority"),
        "tier": ("creative", "manifest"),
        "max_tokens": (8000, '[skills."blog-*"]'),
        "max_cost_usd": (0.1, '[jobs."night*"]'),
        "max_tool_calls": (3, "[origins.cron]"),
        "max_model_calls": (40, "[tiers.creative]"),
        "max_wall_seconds": (60, '[jobs."night*"]'),
        "on_budget": ("hold", "[skills.blog-draft]"),
        "hold_seconds": (60, "[origins.cron]"),
    }
    text = policy("blog-draft", origin="cron").out
    assert 'default; [skills."blog-*"] ignores /srv/blog from manifest' in text
    assert "[origins.cron] max_priority; over 70 from manifest; over 20 from [tiers" in text
    assert "Cap unattended: stops at 100 model calls per 5h." in text
    assert "Reserve: waits above 70% of a window, provider acme." in text
    assert "Reserve" not in policy("blog-draft").out
    assert "Did you mean `blog-draft`?" in policy("blog-drfat").err


def test_a_profile_ignores_only_the_manifest_and_gets_only_its_own_tiers_values(policy):
    assert sources(policy("blog-draft", "--json", profile="ops")) == {
        "tier": ("meta", "[profiles.ops.skills.Blog_Draft]"),
        "max_tokens": (8000, '[skills."blog-*"]'),
        "max_billed_tokens": (7, "[tiers.meta]"),
        "max_cost_usd": (0.3, "[skills.blog-draft]"),
        "on_budget": ("hold", "[skills.blog-draft]"),
        "writes_to": (["/srv/blog"], "manifest"),
    }


def test_a_profiles_tables_reach_loading_and_follow_a_reload(sandbox):
    sandbox.skill("roster")
    wire = sandbox.serve('profiles.ops.skills.roster.tier = "creative"')

    def loads():
        plans = (wire.call("plan", lane=name, profile=name) for name in ("ops", "other"))
        return [plan["skills"][0]["load"] for plan in plans]

    assert loads() == ["hidden", "line"]
    sandbox.config.write_text('profiles.other.skills."r*".tier = "meta"')
    wire.call("reload")
    assert loads() == ["line", "body"]


def test_attach_and_policy_find_a_hosts_profile_with_its_own_tables(tmp_path, capsys):
    write_skill(Path.home() / ".hermes/profiles/ops/skills", "roster")
    (tmp_path / "c.toml").write_text('profiles.ops.skills.roster.tier = "creative"')
    assert main(["attach", "hermes", "--dry-run", "--config", str(tmp_path / "c.toml")]) == 0
    assert "ops: Manifests hide 1 skill (roster)" in capsys.readouterr().out
    assert main(["policy", "roster", "--config", str(tmp_path / "c.toml")]) == 0
    assert "roster (host hermes, profile ops, origin interactive)" in capsys.readouterr().out
