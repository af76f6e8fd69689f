"""What only OpenCode does, in the real program. The conformance suite has the rest."""

from dataclasses import replace

import pytest

from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.driver import Process
from tests.hosts.conformance.suite import line_of, spend_by_skill
from tests.hosts.conformance.test_opencode import Version1, Version2
from tests.support.model_server import billed, say, steps, use

pytestmark = pytest.mark.integration


def run(bench, *words):
    host = bench.host
    return Process(host.opencode.command(*words), host.env, host.workdir).finish()


def test_version_2_grants_no_permission_offers_a_deferred_skill_and_shows_why_it_wrapped_up():
    with bench_for(Version2) as bench:
        host = bench.host
        host.opencode.settings(permission={"*": "allow", "bash": "ask"})
        bench.skill("incident", "priority: 90")
        bench.skill("blog", "priority: 20\nbudget: {max_tokens: 5000}")
        bench.skilld("attach")
        bench.serve()
        wordy = replace(use("read", path="absent"), output_tokens=6000)
        loads = [host.load(name) for name in ("absent", "incident", "blog")]
        work = steps(
            host.shell("touch done.log"), *loads, say("Fixed."), loads[2], wordy, say("Half.")
        )
        bench.model.script = work
        shown = run(bench, "--title", "t", "Go")

        ledger = bench.settled_ledger()
        calls = bench.model.calls
        assert "permission requested" in shown
        assert not (host.workdir / "done.log").exists()
        ends = [
            (line["skill"], line["outcome"])
            for line in ledger
            if line["skill"] and "source" not in line
        ]
        assert ends == [("absent", "cancelled"), ("incident", "ok"), ("blog", "budget_exceeded")]
        assert "You may load it now" in calls[5].text
        assert (calls[-1].tools, "your last reply" in calls[-1].prompts[-1]) == ([], True)
        assert "Half." in shown
        assert "[skilld: budget_exceeded]" in shown


def test_version_2_has_its_compaction_counted():
    with bench_for(Version2) as bench:
        bench.skilld("attach")
        bench.serve()
        replies = [replace(use("read", path="absent"), output_tokens=999_000)]
        bench.model.script = lambda _: replies.pop() if replies else say("## Objective\nRead.")
        run(bench, "--title", "t", "Go")

        assert len(bench.model.calls) > 2
        assert billed(bench.imported()) == billed(bench.settled_ledger())


def test_version_1_governs_a_typed_skill_grants_no_permission_and_a_fork_is_imported_once():
    with bench_for(Version1) as bench:
        host = bench.host
        host.opencode.settings(permission={"*": "allow", "bash": "ask"})
        bench.skill("notes")
        bench.skilld("attach")
        bench.serve()
        bench.model.script = steps(host.shell("touch done.log"), say("Done."))
        assert "permission requested" in run(bench, "--title", "t", "--command", "notes", "Go")

        ledger = bench.settled_ledger()
        assert not (host.workdir / "done.log").exists()
        assert line_of(ledger, "notes")["model_calls"] == 1
        assert spend_by_skill(bench.imported()) == spend_by_skill(ledger)

        assert "Done." in run(bench, "--continue", "--fork", "Go on")
        assert billed(bench.imported()) == billed(bench.settled_ledger())
