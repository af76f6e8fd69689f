"""What used to happen without a word."""

import json
import signal

import pytest

from skilld.client import Client
from skilld.daemon.notify.folding import Folding
from skilld.daemon.notify.inert import inert
from skilld.kernel.events import Alert
from tests.client.conftest import options_for
from tests.support.daemon import eventually

CAP = 'caps = [{{name = "day", per = "day", max_cost_usd = {}}}]\n'


class Told:
    """The events that the notify command has been given."""

    def __init__(self, sandbox):
        self.path = sandbox.folder / "events.jsonl"
        self.path.touch()
        self.table = f'[notify]\ncommand = "cat >> {self.path}"\n'

    def of(self, event):
        lines = map(json.loads, self.path.read_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def first(self, event):
        return eventually(lambda: self.of(event))[0]


@pytest.fixture
def told(sandbox):
    return Told(sandbox)


def overspend(wire, job):
    run = wire.call("admit", skill="digest", origin="cron", job=job)["run"]
    wire.call("charge", run=run, tokens=900, cost_usd=0.25)
    wire.call("finish", run=run)


def test_a_job_that_is_stopped_on_every_tick_gives_two_messages(sandbox, told):
    wire = sandbox.serve(f"skills.digest.budget = {{max_tokens = 100}}\n{told.table}")
    for _ in range(14):
        overspend(wire, "nightly")
    stop = told.first("run_stopped")
    assert (stop["job"], stop["skill"], stop["reason"]) == ("nightly", "digest", "budget_exceeded")
    assert "$0.25" in stop["message"]
    assert told.first("job_failing")["failures"] == 3
    assert wire.call("notify_test") == {"faults": []}
    assert told.path.read_text().count("\n") == 3


def test_a_night_of_failures_is_a_few_messages_that_count_them_all():
    folding, sent = Folding(), []
    alert = Alert("run_stopped", "Stopped.", {"job": "nightly", "reason": "loop"})
    for minute in range(16 * 60):
        sent += folding.due(minute * 60)
        if minute < 8 * 60 and folding.admits(alert, minute * 60):
            sent.append(alert)
    assert len(sent) == 5
    assert sum(each.details.get("repeats", 1) for each in sent) == 8 * 60
    assert folding.admits(alert, 48 * 3600)


def test_apprise_delivers_names_as_text_and_no_address_is_logged(sandbox, receiver):
    good, bad = f"json://127.0.0.1:{receiver.server_port}/s3cret", "nowhere://s3cret"
    wire = sandbox.serve(
        "skills.digest.budget = {max_tokens = 100}\n"
        f'notify = {{urls = ["{good}", "{bad}"], events = ["run_stopped"]}}'
    )
    for _ in range(3):
        overspend(wire, "@everyone <b>")
    (fault,) = wire.call("notify_test")["faults"]
    assert "address 2" in fault
    eventually(lambda: len(receiver.posts) == 2)
    (message,) = (post["message"] for post in receiver.posts if "stopped" in post["title"])
    assert "everyone" in message
    assert not set("@<>") & set(message)
    assert "s3cret" not in sandbox.log.read_text() + fault


@pytest.mark.parametrize(
    "name",
    ["<!channel>", "<@U1>", "@here", "[a](b)", "**a**", "_a_", "~~a~~", "||a||", "`a`", "a\nb"],
)
def test_markup_and_mentions_do_not_survive(name):
    assert name not in inert(f"The job {name} was stopped.")
    assert inert("Raise max_repeats for a-b.") == "Raise max_repeats for a-b."


def test_work_during_an_outage_is_told_with_its_amount_once_the_daemon_is_back(sandbox, told):
    with Client(**options_for(sandbox)) as client:
        with client.run("digest", job="one") as run:
            run.charge(1000, cost_usd=3)
        with client.turn(job="two") as turn:
            turn.before_model()
            turn.after_model(tokens=1000, cost_usd=3.27)
    sandbox.serve(CAP.format(5) + told.table)
    event = told.first("ungoverned")
    assert (event["cost_usd"], event["jobs"]) == (6.27, ["one", "two"])
    assert "$6.27" in event["message"]


def test_reload_says_what_changed_and_a_typo_leaves_the_last_good_policy_in_force(sandbox, told):
    sandbox.serve(CAP.format(5) + told.table)
    sandbox.config.write_text(CAP.format(2) + told.table)
    assert "caps.day.max_cost_usd: 5.0 -> 2.0" in sandbox.cli("reload").stdout

    sandbox.config.write_text("slot = 2\n" + CAP.format(9))
    refused = sandbox.cli("reload")
    assert (refused.returncode, "slots" in refused.stderr) == (2, True)
    assert "Kept the old" in told.first("config_rejected")["message"]

    sandbox.stop(signal.SIGKILL)
    wire = sandbox.serve()
    assert wire.call("caps")["caps"][0]["limits"] == {"cost_usd": 2}
    eventually(lambda: len(told.of("config_rejected")) == 2)
    overspend(wire, "nightly")
    report = sandbox.cli("report")
    assert (report.returncode, "last good" in report.stderr) == (0, True)


def test_a_pause_survives_a_restart_and_kill_takes_filters(sandbox):
    wire = sandbox.serve()
    one, two = (wire.call("admit", skill="a", origin="cron", job=job)["run"] for job in "12")
    assert "origin cron" in sandbox.cli("pause", "--origin", "cron").stdout
    sandbox.stop(signal.SIGKILL)
    wire = sandbox.serve()
    assert wire.call("checkpoint", run=one)["reason"] == "paused"
    assert sandbox.cli("kill", "--job", "2").returncode == 0
    assert "Resumed" in sandbox.cli("resume").stdout
    assert [wire.call("checkpoint", run=run)["verdict"] for run in (one, two)] == ["go", "stop"]
