"""Names that once led to the wrong catalog, or to the wrong skill in it."""

import pytest

from skilld.client import Client, base
from skilld.client.shell_calls import ShellCall
from tests.client.conftest import options_for
from tests.support.daemon import eventually, write_skill

# Each profile that implies a host, with that host's folder.
FOLDERS = {"agents": ".agents", "claude-code": ".claude", "harnez": ".harnez"}


@pytest.fixture
def namesakes(sandbox):
    """A daemon with `deploy` at priority 90 in each host, and at 20 in its Hermes namesake."""
    for profile, folder in FOLDERS.items():
        write_skill(sandbox.home / folder / "skills", "deploy", "priority: 90")
        manifest = "priority: 20\nbudget: {max_tokens: 100}\nwrites_to: [/srv/site]"
        skills = sandbox.home / ".hermes/profiles" / profile / "skills"
        write_skill(skills, "deploy", manifest, body="Hermes")
    return sandbox.serve(discover=True)


def priority_of(daemon, **admission):
    run = daemon.call("admit", skill="deploy", **admission)["run"]
    return daemon.call("finish", run=run)["priority"]


def test_a_hermes_profile_named_like_a_host_keeps_its_budgets_and_locks(namesakes):
    for profile in FOLDERS:
        turn = namesakes.call("admit", skill=None, profile=profile, lane="hermes:1")["run"]
        run = namesakes.call("admit", skill="deploy", parent=turn, follows=True)["run"]
        rival = namesakes.call("admit", skill="deploy", profile=profile, lane="hermes:2")
        assert rival.get("reason") == "lock"
        assert namesakes.call("charge", run=run, tokens=101)["reason"] == "budget_exceeded"
        for ended in (rival["run"], turn):
            namesakes.call("finish", run=ended)


def test_the_host_is_the_one_given_else_the_lanes_else_the_parents(namesakes):
    place = {"profile": "claude-code"}
    assert priority_of(namesakes, host="hermes", lane="claude-code:1", **place) == 20
    assert priority_of(namesakes, host="claude-code", lane="hermes:1") == 90
    for marked in ({"host": "hermes"}, {"lane": "hermes:1"}):
        root = namesakes.call("admit", skill=None, **place, **marked)["run"]
        shell = namesakes.call("admit", skill=None, parent=root, lane=f"shell:{root}")["run"]
        assert priority_of(namesakes, parent=shell) == 20
        assert priority_of(namesakes, parent=shell, lane="claude-code:1") == 90


def test_a_script_that_names_only_a_profile_gets_the_host_that_it_implies(namesakes):
    turn = namesakes.call("admit", skill=None, lane="hermes:1")["run"]
    for profile in FOLDERS:
        assert priority_of(namesakes, profile=profile, lane="nightly:1") == 90
        assert priority_of(namesakes, profile=profile, parent=turn) == 90


def test_plans_activations_and_records_use_the_hosts_own_catalog(namesakes, sandbox):
    for place in ({"lane": "hermes:1"}, {"lane": "plain", "host": "hermes"}):
        (entry,) = namesakes.call("plan", profile="agents", **place)["skills"]
        assert "/.hermes/" in entry["path"]
        assert namesakes.call("activate", skill="deploy", lane=place["lane"])["body"] == "Hermes"
        work = {"skill": "deploy", "profile": "agents", "tool_calls": 1}
        namesakes.call("record", key=place["lane"], **work, **place)
        assert sandbox.ledger()[-1]["priority"] == 20


def test_the_catalog_commands_show_a_hermes_profile_named_like_a_host(sandbox):
    path = write_skill(sandbox.home / ".hermes/profiles/agents/skills", "deploy", "depends_on: x")
    for command in ("skills", "graph", "audit", "context"):
        assert path.parent.name in sandbox.cli(command, "--profile", "agents", "--json").stdout


@pytest.fixture
def seo(sandbox):
    """`seo-check` in the folder `web/seo`, which gives it the aliases `seo` and `web:seo`."""
    folder = write_skill(sandbox.library / "web", "seo-check", "priority: 20").parent
    folder.rename(folder.with_name("seo"))


@pytest.mark.parametrize(
    ("manifest", "config"),
    [("depends_on: [seo]", ""), ("", 'skills.post.depends_on = ["web:seo"]')],
)
def test_a_dependency_named_by_an_alias_draws_on_its_dependant(sandbox, seo, manifest, config):
    sandbox.skill("post", f"priority: 80\nbudget: {{max_tokens: 100}}\n{manifest}")
    daemon = sandbox.serve(config)
    post = daemon.call("admit", skill="post")["run"]
    load = daemon.call("admit", skill="seo-check", parent=post, follows=True, load=True)
    assert load["verdict"] == "go"
    assert daemon.call("charge", run=load["run"], tokens=101)["reason"] == "budget_exceeded"


def test_a_carried_skill_is_recorded_by_its_own_name(sandbox, seo):
    daemon = sandbox.serve()
    turn = daemon.call("admit", skill=None, carried_skill="seo")["run"]
    assert daemon.call("finish", run=turn)["carried_skill"] == "seo-check"


def test_an_override_by_alias_beats_a_glob_and_yields_to_the_own_name(sandbox, seo):
    daemon = sandbox.serve(
        'skills.seo-check.tier = "creative"\n'
        'skills.seo = {priority = 70, tier = "meta"}\n'
        'skills."*".priority = 5'
    )
    line = daemon.call("finish", run=daemon.call("admit", skill="seo-check")["run"])
    assert (line["priority"], line["tier"]) == (70, "creative")
    assert sandbox.cli("skills", sandbox.library).stderr == ""


def test_a_cap_may_name_its_skill_by_an_alias_and_outlives_a_restart(sandbox, seo):
    daemon = sandbox.serve('caps = [{name = "c", per = "month", skill = "seo", max_tokens = 100}]')
    run = daemon.call("admit", skill="seo-check")["run"]
    daemon.call("charge", run=run, tokens=60)
    sandbox.stop()
    assert sandbox.serve().call("charge", run=run, tokens=60).get("reason") == "cap_exceeded"


def test_spooled_work_finds_a_projects_skill_by_its_alias(sandbox):
    project = sandbox.folder / "project"
    folder = write_skill(project / ".agents/skills", "seo-check").parent
    folder.rename(folder.with_name("seo"))
    client = Client(sandbox.socket, state=sandbox.state)
    with client, client.run("seo", workdir=project) as run:
        run.charge(5)
    sandbox.serve(discover=True)
    assert [line["skill"] for line in eventually(sandbox.ledger)] == ["seo-check"]


def test_of_two_skills_with_one_name_only_the_one_in_a_cycle_is_refused(sandbox):
    write_skill(sandbox.library / "a", "twin")
    write_skill(sandbox.library / "b", "twin", "depends_on: [b/twin]")
    daemon = sandbox.serve()
    assert daemon.call("admit", skill="a/twin")["verdict"] == "go"
    assert daemon.call("admit", skill="b/twin").get("reason") == "cycle"


def test_a_skill_that_wraps_its_own_script_by_an_alias_is_no_cycle(sandbox, seo, monkeypatch):
    daemon = sandbox.serve()
    active = daemon.call("admit", skill="seo-check")["run"]
    monkeypatch.setattr(base, "find_caller", lambda _: ShellCall(active, ["seo-check"]))
    with Client(**options_for(sandbox)) as client, client.run("seo"):
        pass
    assert [(line["skill"], line["parent"]) for line in sandbox.ledger()] == [(None, active)]
