"""Fields that came after the release. Each sample is written by the code that brought them."""

import shutil
import signal

from skilld.client import Client
from skilld.hosts.hermes.adapter.prompt_edits import Edits, EditStore
from skilld.hosts.hooks.session import locked
from tests.durability.sampling import hosts
from tests.durability.sampling.states import POLICY, USAGE, keep
from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.test_claude_code import ClaudeCodeDriver
from tests.hosts.conformance.test_codex import CodexDriver
from tests.hosts.conformance.test_gemini_cli import GeminiCliDriver
from tests.support.daemon import eventually
from tests.support.model_server import say

EMPTY_LIST = "plugins:\n  enabled: ~\n"


def traffic(sandbox, folder):
    """A provider limit's traffic, with what turns its times into Unix times."""
    wire = sandbox.serve(POLICY)
    run = wire.call("admit", skill="caller")["run"]
    wire.call("checkpoint", run=run, reserve=50, model="house", provider="narrow")
    sandbox.stop(signal.SIGKILL)
    shutil.copy(sandbox.state / "journal.jsonl", folder)


def turns(sandbox, folder):
    """Turns in mid-work, a shell call in flight, and a turn that ended during an outage."""
    sandbox.serve(POLICY)
    client = Client(sandbox.socket, state=sandbox.state, timeout_seconds=30)
    place = {"host": "hermes", "job": "nightly", "origin": "cron", "workdir": "/srv/repo"}

    def work(turn, load):
        turn.restate(pid=None)  # Where the sample is read, it could be some other process's.
        turn.before_model("house", "own")
        turn.after_model(USAGE, model="house", provider="own")
        turn.before_tool("view", load=load)
        turn.before_tool("shell")
        turn.after_tool("shell", "make", "failed", failed=True, duration_ms=40)
        turn.before_model("house", "own")
        turn.after_model(USAGE, model="house", provider="own")
        turn.poll()
        return turn

    boss = client.turn(lane="hermes:chat", **place)
    boss.paste("boss", 9)
    work(boss, "writer")
    work(client.turn(parent=boss, lane="hermes:helper"), "clerk")
    work(client.turn(lane="hermes:stopped", **place), "tiny")
    work(client.turn(lane="hermes:ended", **place), "ended").end()
    boss.before_shell("sh copier")
    (call,) = sandbox.state.glob("shell-calls/*")
    call.rename(sandbox.state / "shell-call.json")
    sandbox.stop(signal.SIGKILL)
    work(client.turn(lane="hermes:unseen", profile="night", **place), "spooled").end()
    keep(sandbox, folder)


def sessions(_sandbox, folder):
    """Each host with hooks: in a subagent's shell call, in an outage, and after its last turn."""
    for driver in (ClaudeCodeDriver, CodexDriver, GeminiCliDriver):
        with bench_for(driver) as bench:
            _sample_session(bench, folder / driver.name)


def _sample_session(bench, folder):
    sandbox, host = bench.sandbox, bench.host

    def keep_session(moment):
        (session,) = sandbox.home.glob("**/skilld/sessions/*.json")
        with open(locked(session)):
            hosts.keep(sandbox, session, folder / f"{moment}.json")

    def stop_the_daemon(_call):
        sandbox.stop()
        return host.shell("false")

    def answer(_call):
        keep_session("outage")
        return say("Done.")

    bench.skill("boss", "budget: {max_tokens: 40000}")
    bench.skilld("attach")
    bench.serve()
    helper = [("sh", "touch began; until [ -e kept ]; do sleep 0.1; done")]
    steps = ("load", "boss"), ("agent", helper), stop_the_daemon, ("sh", "true"), answer
    finish = host.start(bench.script(*steps).prompt)
    eventually((host.workdir / "began").exists)
    keep_session("subagent")
    (host.workdir / "kept").touch()
    finish()
    keep_session("ended")


def undo(sandbox, folder):
    """An edit that only its note can take back, since it replaced some of the user's text."""
    root = sandbox.home / ".hermes"
    root.mkdir()
    (root / "config.yaml").write_text(EMPTY_LIST)
    sandbox.cli("attach", "hermes")
    shutil.copy(root / "config.yaml", folder)
    shutil.copy(root / "plugins/skilld/undo.json", folder)


def choices(sandbox, folder):
    """One profile that was attached, and one that was left out, under a home of `/sample`."""
    (sandbox.home / ".hermes/profiles/ops").mkdir(parents=True)
    sandbox.cli("attach", "hermes", "--profile", "ops")
    stored = (sandbox.state / "attached.json").read_text()
    (folder / "attached.json").write_text(stored.replace(str(sandbox.home), "/sample"))


def hermes(_sandbox, folder):
    """The edits of a conversation that has `skill_done` among its tools."""
    edits = Edits(unlisted=[], lists_skill_done=True)
    EditStore(str(folder)).keep("default/hermes:chat", edits, may_resume=True)
