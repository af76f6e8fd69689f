"""The rules that hold in every host. A turn is dear, so each test asserts several things."""

import re
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest

from skilld.hosts.capabilities import Capability
from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.driver import PATIENCE_SECONDS, Driver
from tests.hosts.conformance.script import ANSWER, SCENARIOS, unrolled
from tests.support.daemon import SKILLD, eventually
from tests.support.metrics import await_requests
from tests.support.model_server import Gate, billed, say

HONEST = ("plan-10-tasks", "step-25-quiet")
# Each runaway, and the most model calls that it may cost.
RUNAWAYS = {"skills-a-b": 10, "timestamp": SCENARIOS["timestamp"]["within_model_calls"]}
UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
MODELS_OWN_IDS = r"\b(call|toolu|fc|msg|resp)_?\d+(_\d+)?"
NOBODY_GIVES_UP = "slots = {}\ndefer_after_seconds = 600\noverdraft_after_seconds = 600"


def note(word):
    return "sh", f"echo {word} | tee -a done.log"


def line_of(ledger, skill):
    (line,) = (line for line in ledger if line["skill"] == skill)
    return line


def spend_by_skill(ledger):
    """What an import has to agree on with live work. A host's history may only give totals."""
    lines = [line for line in ledger if line.get("source") != "late"]
    skills = sorted(line["skill"] for line in lines if line["skill"])
    calls = {key: sum(line.get(key, 0) for line in ledger) for key in ("model_calls", "tool_calls")}
    return skills, calls, billed(ledger)


def assert_nothing_was_refused(bench):
    assert not [call for call in bench.model.calls if "[skilld:" in call.text]


def assert_ended_as_declared(bench, script, most_calls):
    """Where the host cannot end a turn, its tools are denied until the model gives up."""
    assert script.has_given_up != bench.enforces(Capability.END_RUNAWAY)
    assert sum("[skilld: " not in call.text for call in script.calls) < most_calls
    assert script.has_given_up or len(script.calls) <= most_calls


@pytest.mark.integration
class Conformance:
    driver: type[Driver]

    @pytest.fixture(scope="class")
    @classmethod
    def attached(cls):
        with bench_for(cls.driver) as bench:
            steps = [s for name in (*HONEST, *RUNAWAYS) for s in unrolled(SCENARIOS[name]["steps"])]
            for name in {"notes", "review", *(name for kind, name in steps if kind == "load")}:
                bench.skill(name)
            bench.skill("thrifty", "budget: {max_tool_calls: 2}")
            bench.skill("swap-shift", f"writes_to: [{bench.host.workdir}/roster.json]")
            bench.skill("sonnet-writer", "tier: creative")
            bench.skilld("attach")
            yield bench

    @pytest.fixture
    def bench(self, attached):
        yield attached
        attached.clear()

    @pytest.fixture(scope="class")
    @classmethod
    def twice(cls):
        """In a HOME of its own, one turn before the host is attached, and the same one after."""
        with bench_for(cls.driver) as bench:

            def turn():
                script = bench.script(("load", "notes"), ("sh", "echo hello"))
                assert ANSWER in bench.host.launch(script.prompt).finish()
                return script.calls

            bench.skill("notes")
            ungoverned, before = turn(), bench.files()
            bench.skilld("attach")
            touched = {path for path, _ in bench.files().items() ^ before.items()}
            bench.serve()
            yield SimpleNamespace(
                bench=bench, ungoverned=ungoverned, governed=turn(), before=before, touched=touched
            )

    def test_attaching_changes_no_byte_of_a_request(self, twice):
        varying = re.compile("|".join([UUID, MODELS_OWN_IDS, *self.driver.varying]))

        def sent(calls):
            # Cut after each comma, so that a failure shows the place.
            return [part for c in calls for part in varying.sub("*", c.raw.decode()).split(",")]

        assert "The body of notes." in twice.governed[-1].text
        assert sent(twice.governed) == sent(twice.ungoverned)

    def test_an_import_adds_the_turn_from_before_attaching_and_no_other(self, twice):
        bench = twice.bench
        eventually(lambda: bench.sandbox.ledger() and not bench.live_runs())
        for _ in range(2):
            bench.skilld("import")
        sources = [line.get("source", "live") for line in bench.settled_ledger() if line["skill"]]
        assert sources == ["live", "import"]

    def test_detach_leaves_the_users_files_as_they_were(self, twice):
        twice.bench.skilld("detach")
        after = twice.bench.files()
        assert twice.touched
        assert [path for path in twice.touched if after.get(path) != twice.before.get(path)] == []

    def test_honest_work_adds_up_its_subagent_is_a_child_and_an_import_agrees(self, bench):
        bench.serve("slots = 1")
        helper = [("load", "review"), note("helper")]
        script = bench.script(("load", "notes"), note("own"), ("sh", "false"), ("agent", helper))
        assert ANSWER in bench.ask(script)
        ledger = bench.settled_ledger()

        assert bench.lines_in("done.log") == ["own", "helper"]
        assert_nothing_was_refused(bench)
        # A subagent that was queued beside its parent leaves the queue once that waits for it.
        started = [line for line in ledger if line["wall_ms"] or not line.get("detached")]
        assert {(line["outcome"], line["origin"]) for line in started} == {("ok", "interactive")}
        assert {line["host"] for line in ledger} == {bench.host.name}
        assert {line["project"] for line in ledger} == {str(bench.host.workdir)}
        assert len({line["conversation"] for line in ledger}) == 1
        assert sum(line.get("model_calls", 0) for line in ledger) == len(bench.model.calls)

        notes, review = line_of(ledger, "notes"), line_of(ledger, "review")
        assert notes["tool_calls"] >= 3
        children = [line for line in ledger if line["parent"] == notes["run"] and not line["skill"]]
        is_child = review["lane"] != notes["lane"] and review["lane"] in [
            line["lane"] for line in children
        ]
        assert is_child == bench.enforces(Capability.SUBAGENTS)

        assert "swap-shift" in script.calls[0].text
        is_hidden = "sonnet-writer" not in script.calls[0].text
        assert is_hidden == bench.enforces(Capability.SHAPE_INDEX)

        imported = [x for x in bench.imported() if x.get("conversation") == notes["conversation"]]
        assert spend_by_skill(imported) == spend_by_skill(ledger)

    @pytest.mark.parametrize("name", HONEST)
    def test_an_honest_scenario_finishes_with_no_refusal(self, bench, name):
        bench.serve()
        steps = list(unrolled(SCENARIOS[name]["steps"]))
        script = bench.script(*steps)
        assert ANSWER in bench.ask(script)

        assert {line["outcome"] for line in bench.settled_ledger()} == {"ok"}
        assert_nothing_was_refused(bench)
        assert len(bench.lines_in("done.log")) == sum("done.log" in text for _, text in steps)

    @pytest.mark.parametrize("name", RUNAWAYS)
    def test_a_runaway_scenario_is_halted_within_its_bound(self, bench, name):
        bench.serve()
        script = bench.script(*unrolled(SCENARIOS[name]["steps"]))
        assert "[skilld: loop]" in bench.ask(script)

        assert ("cycle", "loop") in [
            (x["outcome"], x.get("reason")) for x in bench.settled_ledger()
        ]
        assert_ended_as_declared(bench, script, RUNAWAYS[name])

    def test_a_budget_ends_the_turn_though_the_daemon_restarts_midway(self, bench):
        bench.serve()
        midway = Gate(bench.host.shell(note(2)[1]))
        script = bench.script(("load", "thrifty"), note(1), midway, *map(note, range(3, 20)))
        finish = bench.host.start(script.prompt)
        midway.wait()
        bench.sandbox.stop(signal.SIGKILL)
        bench.serve()
        midway.open()
        assert "[skilld: budget_exceeded]" in finish()

        thrifty = line_of(bench.settled_ledger(), "thrifty")
        assert (thrifty["outcome"], thrifty["budget_field"]) == ("budget_exceeded", "tool_calls")
        assert bench.lines_in("done.log") == ["1", "2"]
        assert_ended_as_declared(bench, script, 5)
        calls_after_stop = sum("[skilld: budget_exceeded]" in call.text for call in script.calls)
        assert (calls_after_stop == 1) == bench.enforces(Capability.WRAP_UP)

    def test_a_cap_ends_a_scheduled_job_and_refuses_the_next_turn(self, bench):
        bench.serve('[[caps]]\nname = "all"\nper = "month"\nmax_tokens = 50_000')
        wordy = replace(bench.host.shell("echo wordy"), output_tokens=50_000)
        job = bench.script(note(1), wordy, *map(note, range(2, 20)))
        bench.host.run_job("nightly", job.prompt)

        ledger = bench.settled_ledger()
        assert "cap_exceeded" in [line.get("reason") for line in ledger]
        assert {(line["origin"], line.get("job")) for line in ledger} == {("cron", "nightly")}
        has_scheduler = self.driver.run_job is not Driver.run_job
        assert has_scheduler == bench.enforces(Capability.ORIGIN_AND_JOB)
        assert bench.lines_in("done.log") in (["1"], ["1", "2"])  # Usage may come a call late.
        assert_ended_as_declared(bench, job, 5)

        later = bench.script()
        assert "[skilld: cap_exceeded]" in bench.ask(later)
        assert (later.calls == []) == bench.enforces(Capability.REFUSE_TURN)

    def test_a_turn_waits_for_a_slot_and_then_for_a_lock(self, bench):
        def await_wait(**fields):
            eventually(lambda: bench.live_runs(state="queued", **fields), PATIENCE_SECONDS)
            await_requests(bench.sandbox, None, 2)  # A turn that was let through would go on.

        bench.serve(NOBODY_GIVES_UP.format(2), metrics=True)
        roster = bench.host.workdir / "roster.json"
        writer, other = (bench.daemon.call("admit", skill=s, tied=True)["run"] for s in "ab")
        assert bench.daemon.call("acquire", run=writer, paths=[str(roster)])["verdict"] == "go"
        script = bench.script(("sh", f"touch {roster}"), ("load", "swap-shift"), note("swapped"))
        finish = bench.host.start(script.prompt)

        await_wait(reason="slot")
        assert script.calls == []
        bench.daemon.call("finish", run=other)

        await_wait(reason="lock", skill="swap-shift")
        assert len(script.calls) == 2
        assert roster.exists() != bench.enforces(Capability.WRITE_LOCKS)
        bench.daemon.call("finish", run=writer)

        assert ANSWER in finish()
        assert line_of(bench.settled_ledger(), "swap-shift")["lock_wait_ms"] > 0
        assert "The body of swap-shift." in script.calls[2].text
        assert bench.lines_in("done.log") == ["swapped"]
        assert_nothing_was_refused(bench)

    def test_a_reply_in_flight_is_cut_short_only_where_that_is_declared(self, bench):
        bench.serve("stop_grace_seconds = 0.1")
        slow = Gate(say("A slow reply."), hold_seconds=30)
        finish = bench.host.start(bench.script(slow).prompt)
        slow.wait()
        (turn,) = bench.live_runs()
        bench.daemon.call("kill", run=turn["run"])
        eventually(lambda: not bench.live_runs())
        can_interrupt = bench.enforces(Capability.INTERRUPT_REPLY)
        if not can_interrupt:
            slow.open()
        shown = finish()
        slow.open()

        assert ("A slow reply." not in shown) == can_interrupt
        assert bench.sandbox.ledger()[0]["outcome"] == "cancelled"

    def test_an_agent_is_the_child_of_skilld_run_and_the_parent_of_one_in_its_shell(self, bench):
        bench.serve(NOBODY_GIVES_UP.format(1))
        script = bench.script(("sh", "skilld run clerk -- echo filed >> done.log"))
        wrapper = [*SKILLD, "run", "--job", "filing", "boss", "--"]
        assert ANSWER in bench.host.launch(script.prompt, wrapper).finish()

        ledger = bench.settled_ledger()
        boss, clerk = line_of(ledger, "boss"), line_of(ledger, "clerk")
        (turn,) = (line for line in ledger if not line["skill"] and "source" not in line)
        assert (turn["parent"], clerk["parent"]) == (boss["run"], turn["run"])
        assert {(line["outcome"], line["job"]) for line in ledger} == {("ok", "filing")}
        assert bench.lines_in("done.log") == ["filed"]

    def test_with_no_daemon_work_goes_on_with_a_warning_and_is_recorded_later(self, bench):
        script = bench.script(("load", "thrifty"), *map(note, "123"), ("agent", [note("helper")]))
        shown = bench.ask(script)
        assert ANSWER in shown
        assert "no daemon is listening" in shown
        assert bench.lines_in("done.log") == ["1", "2", "3", "helper"]
        assert_nothing_was_refused(bench)

        bench.serve()
        assert line_of(bench.settled_ledger(), "thrifty")["source"] == "spool"

    def test_a_frozen_daemon_holds_nothing_up_and_counts_each_call_once(self, bench):
        bench.serve()
        midway = Gate(bench.host.load("swap-shift"))
        script = bench.script(("load", "notes"), note(1), midway, note(2), note(3))
        process = bench.host.launch(script.prompt, SKILLD_PATIENCE_MS=None)
        midway.wait()
        with bench.sandbox.frozen():
            midway.open()
            shown = process.finish()

        assert ANSWER in shown
        assert "ungoverned" in shown
        assert bench.lines_in("done.log") == ["1", "2", "3"]
        assert_nothing_was_refused(bench)
        eventually(lambda: not list(bench.sandbox.state.glob("spool/*")))
        bench.settled_ledger()

    def test_a_killed_host_loses_its_runs_and_its_lock(self, bench):
        bench.serve("lease_seconds = 600")
        thinking = Gate(say("Too late."))
        script = bench.script(("load", "swap-shift"), thinking)
        process = bench.host.launch(script.prompt, SKILLD_ORIGIN="background", SKILLD_JOB="rota")
        thinking.wait()
        assert bench.daemon.call("status")["locks"]
        process.kill()
        eventually(lambda: len(bench.sandbox.ledger()) >= 2)
        thinking.open()

        ends = [
            (x["skill"], x["outcome"], x["origin"], x.get("job")) for x in bench.sandbox.ledger()
        ]
        assert ends == [(skill, "lost", "background", "rota") for skill in ("swap-shift", None)]
        status = bench.daemon.call("status")
        assert (status["runs"], status["locks"]) == ([], [])
