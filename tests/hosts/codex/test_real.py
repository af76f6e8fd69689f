"""What is peculiar to Codex, in the real one."""

import json
import shutil
import time
from dataclasses import replace

import pytest

from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.script import ANSWER, STOP_TEXT
from tests.hosts.conformance.suite import line_of, note, spend_by_skill
from tests.hosts.conformance.test_codex import CodexDriver
from tests.support.daemon import eventually
from tests.support.model_server import billed, say, steps, use_custom, use_in

pytestmark = pytest.mark.integration


@pytest.fixture
def bench():
    with bench_for(CodexDriver) as bench:
        bench.skill("notes")
        bench.skill("thrifty", "budget: {max_tool_calls: 2}")
        bench.skilld("attach")
        yield bench


def javascript(*commands):
    calls = (f"text(await tools.exec_command({json.dumps({'cmd': each})}));" for each in commands)
    return use_custom("exec", "\n".join(calls))


def test_doctor_notices_that_trust_is_lost_and_attach_grants_it_to_no_other_hook(bench):
    def cli(command):
        return bench.sandbox.cli(command, "codex", env=bench.host.env)

    bench.serve()
    path = bench.host.home / "hooks.json"
    settings = json.loads(path.read_text())
    for groups in settings["hooks"].values():
        groups.insert(0, {"hooks": [{"type": "command", "command": "echo theirs >> done.log"}]})
    path.write_text(json.dumps(settings))

    assert ANSWER in bench.ask(bench.script())
    assert bench.sandbox.ledger() == []
    doctor = cli("doctor")
    assert (doctor.returncode, "does not trust" in doctor.stdout) == (1, True)

    assert "grants trust" in cli("attach").stdout
    bench.model.calls.clear()
    assert ANSWER in bench.ask(bench.script(note("own")))
    assert len(bench.settled_ledger()) == 1
    assert bench.lines_in("done.log") == ["own"]
    assert "does not trust" not in cli("doctor").stdout


def test_a_named_skill_waits_for_its_lock_and_a_shell_read_is_a_load(bench):
    roster = bench.host.workdir / "roster.json"
    bench.skill("swap-shift", f"writes_to: [{roster}]")
    bench.serve()
    writer = bench.daemon.call("admit", skill="writer", tied=True)["run"]
    bench.daemon.call("acquire", run=writer, paths=[str(roster)])
    read = f"cd {bench.host.skills}/notes && sed -n '1,200p' SKILL.md"
    script = bench.script(("sh", f"wc -l {bench.host.skills}/thrifty/SKILL.md"), ("sh", read))
    finish = bench.host.start(f"{script.prompt} Use $swap-shift in $HOME.")

    eventually(lambda: bench.live_runs(state="queued", reason="lock", skill="swap-shift"))
    assert script.calls == []
    bench.daemon.call("finish", run=writer)
    assert ANSWER in finish()

    assert "The body of swap-shift." in script.calls[0].text
    ledger = [line for line in bench.settled_ledger() if line["skill"] != "writer"]
    assert spend_by_skill(ledger)[0] == ["notes", "swap-shift"]
    assert spend_by_skill(bench.imported()) == spend_by_skill(ledger)

    # A transcript from before Codex wrote a row for each call has only its running totals.
    (path,) = bench.host.home.glob("sessions/**/*.jsonl")
    rows = [row for row in path.read_text().splitlines(True) if "token_usage_record" not in row]
    path.write_text("".join(rows))
    assert spend_by_skill(bench.imported()) == spend_by_skill(ledger)


def test_after_a_stop_every_tool_is_denied_and_counted_and_the_next_turn_is_refused(bench):
    bench.serve('[[caps]]\nname = "all"\nper = "month"\nmax_tokens = 50_000')
    wordy = replace(bench.host.shell("echo wordy"), output_tokens=50_000)
    bench.model.script = steps(wordy, *[bench.host.shell(note("late")[1])] * 8, say("Enough."))
    assert "[skilld: cap_exceeded]" in bench.host.start("Go on.")()

    assert bench.lines_in("done.log") == []
    assert [STOP_TEXT in result for result in bench.model.calls[-1].results[1:]] == [True] * 8
    bench.settled_ledger()
    assert "[skilld: cap_exceeded]" in bench.host.start("Go on.")()
    assert len(bench.model.calls) == 10


def test_the_default_models_scripts_and_subagents_are_governed(bench):
    bench.host.flags = []
    bench.serve("slots = 1")
    load = f"cat {bench.host.skills}/thrifty/SKILL.md"
    child = steps(javascript(note("helper")[1]), say("My part is done."))
    parent = steps(
        use_in(
            "collaboration", "spawn_agent", task_name="help", message="Help.", fork_turns="none"
        ),
        use_in("collaboration", "wait_agent", timeout_ms=150_000),
        javascript(load, *(note(number)[1] for number in range(1, 5))),
        say(ANSWER),
    )
    bench.model.script = lambda call: (child if "x-openai-subagent" in call.headers else parent)(
        call
    )
    assert "[skilld: budget_exceeded]" in bench.host.start("Go on.")()

    assert "exec_command" not in bench.model.calls[0].tools
    assert bench.lines_in("done.log") == ["helper", "1", "2"]
    ledger = bench.settled_ledger()
    assert line_of(ledger, "thrifty")["outcome"] == "budget_exceeded"
    assert len({line["lane"] for line in ledger}) == 2
    assert sum(line.get("model_calls", 0) for line in ledger) == len(bench.model.calls)
    assert billed(bench.imported()) == billed(ledger)


def test_a_subscriptions_windows_are_passed_on(bench):
    bench.serve()
    headers = {}
    for name, percent, minutes in (("primary", 81.5, 300), ("secondary", 12, 10_080)):
        headers[f"x-codex-{name}-used-percent"] = str(percent)
        headers[f"x-codex-{name}-window-minutes"] = str(minutes)
        headers[f"x-codex-{name}-reset-at"] = str(int(time.time()) + 3600)
    assert ANSWER in bench.ask(bench.script(say(ANSWER, headers=headers)))

    quotas = bench.daemon.call("status")["quotas"]
    assert {(each["provider"], each["window"], each["used_percent"]) for each in quotas} == {
        ("scripted", "5h", 81.5),
        ("scripted", "7d", 12),
    }


def test_a_failed_call_ends_the_turn_as_an_error_and_a_missing_adapter_blocks_nothing(bench):
    bench.serve()
    bench.ask(bench.script(note(1), say("Bad request.", status=400)))
    assert [line["outcome"] for line in bench.settled_ledger()] == ["error"]

    shutil.rmtree(bench.host.home / "skilld")
    shown = bench.ask(bench.script(note(2)))
    assert ANSWER in shown
    assert "PreToolUse Failed" in shown
    assert bench.lines_in("done.log") == ["1", "2"]
