"""The package works where users get it: installed, with no checkout in sight."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from skilld.figures import dollars
from tests.support import daemon
from tests.support.claude_code import ClaudeCode
from tests.support.daemon import eventually
from tests.support.hermes import Hermes
from tests.support.installs import ROOT
from tests.support.model_server import ModelServer, billed, say, steps, use
from tests.support.released import as_released

pytestmark = [pytest.mark.integration, pytest.mark.timeout(900)]
with_notify = pytest.mark.parametrize("programs", ["wheel[notify]"], indirect=True)

PRICES = "prices.mock = {input = 1, output = 1}\n"


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What git would publish, with the edits that are not committed yet."""
    folder = tmp_path_factory.mktemp("repository")
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=no"]
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Publish"]):
        call("git", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, repository, tmp_path_factory):
    """The `bin` of a new environment that holds skilld and what it declares, and nothing else."""
    folder = tmp_path_factory.mktemp("install")
    call(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    source = f"git+{repository.as_uri()}"
    if request.param.startswith("wheel"):
        call(pip, "wheel", "--no-deps", "--wheel-dir", folder, repository)
        [wheel] = folder.glob("skilld-*-py3-none-any.whl")
        source = f"{wheel}{request.param.removeprefix('wheel')}"
    call(pip, "install", source)
    return pip.parent


@pytest.fixture
def installed(programs, sandbox, monkeypatch):
    monkeypatch.setattr(daemon, "SKILLD", [str(programs / "skilld")])
    return sandbox


def test_the_installed_package_is_its_own_copy_and_is_typed(programs):
    package = Path(
        call(programs / "python", "-c", "import skilld; print(*skilld.__path__)").strip()
    )
    assert package.is_relative_to(programs.parent)
    assert (package / "py.typed").exists()


def test_the_installed_daemon_governs_a_command(installed):
    installed.skill("slow", "budget:\n  max_wall_seconds: 0.2")
    installed.serve(metrics=True)
    assert installed.cli("run", "slow", "--fail-closed", "--", "sleep", "600").returncode == 124
    assert 'outcome="budget_exceeded"' in installed.scrape()
    assert "slow" in installed.cli("report").stdout
    assert installed.stop() == 0


def test_the_installed_demo_runs_to_its_report(installed):
    done = installed.cli("demo")
    assert (done.returncode, done.stderr) == (0, "")
    assert "storyboard" in done.stdout.partition("The cost report")[2]


@pytest.fixture
def newcomer(installed, machine, programs):
    """A clean HOME with the usual places. Only the socket, which HOME does not move, is set."""
    del machine.env["SKILLD_STATE"], machine.env["SKILLD_CONFIG"]
    machine.env["PATH"] = f"{machine.folder / 'bin'}:{programs}:{os.defpath}"
    machine.state = machine.home / ".local/state/skilld"
    machine.config = machine.home / ".config/skilld/skilld.toml"
    return machine


@pytest.fixture
def hermes(newcomer):
    with ModelServer() as model, contextlib.closing(Hermes(newcomer, model)) as hermes:
        yield hermes


def typed(machine, *words):
    done = machine.cli(*words)
    print("$ skilld", *words, f"\n{done.stdout}{done.stderr}")
    assert done.returncode == 0
    return done.stdout


def three_steps():
    return steps(*(use("terminal", command=f"echo {n} >> done.log") for n in "123"), say("Done."))


@with_notify
def test_a_wheel_and_setup_are_all_that_a_new_user_needs(newcomer, hermes):
    model = hermes.model
    with contextlib.closing(ClaudeCode(newcomer, model)) as claude:
        hermes.ask("Before.")
        claude.ask("Before.")
        settings = [hermes.root / "config.yaml", claude.root / "settings.json"]
        untouched = [path.read_bytes() for path in settings]
        assert "Where the money went" in typed(newcomer, "setup", "--yes")
        hermes.ask("After.")
        claude.ask("After.")
    eventually(lambda: billed(newcomer.ledger()) == model.reported())
    assert {(line["host"], line.get("source", "live")) for line in newcomer.ledger()} >= {
        (host, source) for host in ("hermes", "claude-code") for source in ("import", "live")
    }
    typed(newcomer, "status")
    typed(newcomer, "setup", "--yes")
    assert billed(newcomer.ledger()) == model.reported()
    for host in ("hermes", "claude-code"):
        typed(newcomer, "detach", host)
    assert [path.read_bytes() for path in settings] == untouched


@with_notify
def test_a_cron_job_that_hits_its_budget_is_told_of_once_and_explained(newcomer, hermes, receiver):
    typed(newcomer, "setup", "--yes")
    newcomer.config.write_text(
        f"{PRICES}jobs.nightly.budget.max_model_calls = 2\n"
        f'notify.urls = ["json://127.0.0.1:{receiver.server_port}/"]'
    )
    typed(newcomer, "reload")
    hermes.model.script = three_steps()
    hermes.run(*hermes.cron_job("Do the rounds.", options=("--name", "nightly")))
    eventually(lambda: receiver.posts and newcomer.ledger())
    # Whatever else the job caused was sent before this test event.
    typed(newcomer, "doctor", "--notify")
    stop, _ = receiver.posts
    print(stop)
    assert "nightly" in stop["message"]

    cost = sum(hermes.model.reported().values()) / 1e6
    total = json.loads(typed(newcomer, "report", "--job", "nightly", "--json"))["total"]
    assert total["cost_usd"] == pytest.approx(cost)
    for words in (["report", "--job", "nightly"], ["why", "nightly"]):
        answer = typed(newcomer, *words)
        assert dollars(cost) in answer
        assert "2 model calls" in answer


@with_notify
def test_a_held_job_goes_on_after_extend_and_repeats_nothing(newcomer, hermes):
    typed(newcomer, "setup", "--yes")
    newcomer.config.write_text('jobs.nightly = {budget.max_model_calls = 2, on_budget = "hold"}')
    typed(newcomer, "reload")
    hermes.model.script, wire = three_steps(), newcomer.connect()
    job = hermes.start(*hermes.cron_job("Do the rounds.", options=("--name", "nightly")))
    [held] = eventually(
        lambda: [r for r in wire.call("status")["runs"] if r.get("reason") == "held"]
    )
    assert len(hermes.model.calls) == 2
    typed(newcomer, "extend", held["run"], "--model-calls", "5")
    hermes.finish(job)
    assert (hermes.workdir / "done.log").read_text().split() == ["1", "2", "3"]
    assert [call.step for call in hermes.model.calls] == [0, 1, 2, 3]
    assert [line["outcome"] for line in eventually(newcomer.ledger)] == ["ok"]


@with_notify
def test_setup_upgrades_the_release_and_its_running_service(newcomer, hermes):
    hermes.profile("private")
    hermes.ask("Before.")
    with as_released():
        typed(newcomer, "attach", "hermes", "--profile", "default")
        typed(newcomer, "service", "install", "--metrics", "off")
    live = newcomer.connect().call("admit", skill="long")["run"]
    hermes.profile("later")
    typed(newcomer, "setup", "--yes")
    assert [run["run"] for run in newcomer.connect().call("status")["runs"]] == [live]
    [host] = json.loads(typed(newcomer, "doctor", "--json"))["hosts"]
    conditions = {row["profile"]: row["condition"] for row in host["profiles"]}
    assert conditions == {"default": "current", "later": "current", "private": "not attached"}
    assert "off" in next(newcomer.home.rglob("skilld.service")).read_text().split()
    assert [line["host"] for line in newcomer.ledger()] == ["hermes"]
