"""Names that once led to the wrong catalog, or to the wrong skill in it."""

import pytest

from tests.support.daemon import write_skill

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
