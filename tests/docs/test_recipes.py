"""Follows docs/recipes.md: each test is named after a recipe, and must use all of its blocks."""

import re
import subprocess

import pytest

from tests.docs.pages import ROOT, anchor, blocks, sections
from tests.support.daemon import PATIENCE_SECONDS, eventually, write_skill
from tests.support.prices import store_price_table

RECIPES = sections(ROOT / "docs/recipes.md")
HOUR_MS = 3_600_000


class Reader:
    """Works through one recipe, as its reader would."""

    def __init__(self, sandbox, text):
        self.sandbox = sandbox
        self.blocks = blocks(text)

    def follow(self):
        """Add any TOML that comes next, run the commands after it, and return their output."""
        language, text = self.blocks.pop(0)
        if language == "toml":
            self.sandbox.config.write_text(text + self.sandbox.config.read_text())
            return self.follow()
        assert language == "sh"
        done = subprocess.run(
            ["sh", "-ec", text],
            env=self.sandbox.env,
            cwd=self.sandbox.home,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def reader(machine, request):
    store_price_table(machine.state)
    reader = Reader(machine, RECIPES[recipe_of(request.node.name)])
    yield reader
    assert reader.blocks == []


def recipe_of(test):
    return anchor(test.removeprefix("test_").replace("_", " "))


def spend(wire, cost_usd, skill=None, **whose):
    run = wire.call("admit", skill=skill, **whose)["run"]
    wire.call("charge", run=run, tokens=100, cost_usd=cost_usd)
    return wire.call("finish", run=run)


def add_hermes_profile(machine, name):
    (machine.home / ".hermes/profiles" / name).mkdir(parents=True)
    (machine.home / ".hermes/profiles" / name / "config.yaml").write_text("model: x\n")


def test_cap_cron(machine, reader):
    wire = machine.serve()
    reader.follow()
    spend(wire, 5, origin="cron")
    assert spend(wire, 0, origin="cron")["reason"] == "cap_exceeded"
    assert spend(wire, 9)["outcome"] == "ok"
    reader.follow()
    assert spend(wire, 1, origin="cron")["outcome"] == "ok"


def test_find_a_jobs_cost(machine, reader):
    wire = machine.serve()
    spend(wire, 3, job="digest")
    spend(wire, 4, job="digest")
    report, story = reader.follow().split("digest (run")
    assert re.search(r"(?m)^digest +2 .*\$7\.00", report)
    assert "$4.00" in story
    reader.follow()
    assert spend(wire, 3, job="digest")["outcome"] == "budget_exceeded"
    assert wire.call("admit", skill=None, job="digest")["verdict"] == "go"
    assert wire.call("admit", skill=None, job="digest")["reason"] == "overlap"


def test_put_people_first(machine, reader):
    machine.skill("pushy", "priority: 99")
    wire = machine.serve()
    reader.follow()
    first, last = (wire.call("admit", skill="pushy", origin="cron")["run"] for _ in range(2))
    person = wire.call("admit", skill=None)["run"]
    assert wire.call("checkpoint", run=last)["reason"] == "preempted"
    assert wire.call("checkpoint", run=person)["verdict"] == "go"
    wire.call("finish", run=person)
    reader.follow()
    assert wire.call("checkpoint", run=first, tool="read")["reason"] == "paused"
    reader.follow()
    assert wire.call("checkpoint", run=first, tool="read")["verdict"] == "go"


def test_get_alerts_in_a_chat(machine, reader, receiver):
    address = f"json://127.0.0.1:{receiver.server_port}"
    text, addresses = re.subn(r'\w+://[^"]+', address, reader.blocks[0][1])
    assert addresses == 1
    reader.blocks[0] = ("toml", text)
    wire = machine.serve("[jobs.digest]\nbudget = { max_cost_usd = 1 }\n")
    spend(wire, 0, job="digest")
    reader.follow()
    assert len(receiver.posts) == 1
    spend(wire, 2, job="digest")
    assert "digest" in eventually(lambda: receiver.posts[1:])[0]["message"]


def test_share_a_subscription(machine, reader):
    wire = machine.serve()
    wire.call("quota", provider="anthropic", window="5h", used_percent=75, resets_in_ms=HOUR_MS)
    assert "5h: 75% used" in reader.follow()
    for origin, reason in (("cron", "quota"), ("interactive", None)):
        turn = {"id": origin, "host": "claude-code", "origin": origin}
        assert wire.call("turn.model", turn=turn, provider="anthropic").get("reason") == reason
    assert spend(wire, 3, host="claude-code")["subscription_usd"] == 3


def test_govern_a_new_profile(machine, reader):
    add_hermes_profile(machine, "ops")
    machine.cli("attach", "hermes", check=True)
    add_hermes_profile(machine, "research")
    wire = machine.serve(discover=True)
    assert [each["check"] for each in wire.call("check")["findings"]] == ["unattached"]
    assert "No problems found" in reader.follow()
    spend(wire, 50, profile="research")
    assert spend(wire, 0, profile="research")["reason"] == "cap_exceeded"
    assert spend(wire, 1, profile="ops")["outcome"] == "ok"


def test_mend_a_false_stop(machine, reader):
    write_skill(machine.home / ".agents/skills", "migrate", "budget: {max_tool_calls: 40}")
    wire = machine.serve(discover=True)

    def repeat():
        """Make one call over and over. Returns how often it was allowed, and the last answer."""
        run = wire.call("admit", skill="migrate")["run"]
        for count in range(200):
            for call in ({"reserve": 0}, {"tool": "shell"}):
                if (answer := wire.call("checkpoint", run=run, **call))["verdict"] != "go":
                    return count, answer
            wire.call("charge", run=run, fingerprint="same", shape="same", arguments="same")
        pytest.fail("Nothing stopped it.")

    _, stop = repeat()
    assert wire.call("finish", run=stop["run"])["reason"] == "loop"
    told = reader.follow()
    assert "max_calls_without_progress" in told
    assert "hand in what you have" not in told
    assert re.search(r"max_tool_calls +40 +manifest", told)
    reader.follow()
    count, hold = repeat()
    assert (count, hold["reason"]) == (40, "held")
    reader.follow()
    assert wire.call("checkpoint", run=hold["run"], tool="shell")["verdict"] == "go"


def test_upgrade(machine, reader):
    add_hermes_profile(machine, "ops")
    machine.cli("attach", "hermes", check=True)
    plugin = machine.home / ".hermes/profiles/ops/plugins/skilld/__init__.py"
    current = plugin.read_text()
    plugin.write_text("# An earlier version.\n")
    machine.cli("service", "install", "--no-start", "--metrics", "off", check=True)
    run = machine.serve("slots = 3\n").call("admit", skill="digest")["run"]
    machine.stop()
    reader.follow()
    assert plugin.read_text() == current
    assert machine.config.read_text() == "slots = 3\n"
    assert machine.connect().call("checkpoint", run=run)["verdict"] == "go"


def test_every_recipe_has_its_test():
    assert set(RECIPES) <= {recipe_of(name) for name in globals() if name.startswith("test_")}
