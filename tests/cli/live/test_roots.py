import json

from tests.support.ledger_lines import append, line


def row(text, name):
    return next(" ".join(each.split()) for each in text.splitlines() if name in each)


def test_a_root_is_named_by_its_job_and_stands_for_its_whole_tree(sandbox, skilld):
    sandbox.skill("paint", "budget: {max_tokens: 100}")
    wire = sandbox.serve()

    def spend(skill, tokens, usd, **how):
        run = wire.call("admit", skill=skill, **how)["run"]
        wire.call("charge", run=run, tokens=tokens, cost_usd=usd)
        return run

    (sandbox.folder / "shop").mkdir()
    spend(None, 1, 0.01, workdir=str(sandbox.folder / "shop"))
    wire.call("finish", run=spend(None, 1, 9.0, job="nightly"))
    root = spend(None, 1, 0.1, job="nightly")
    middle = spend("plan", 20, 0.2, parent=root)
    wire.call("finish", run=spend("paint", 300, 0.4, parent=middle))

    listed = skilld("ps").out
    assert all(part in row(listed, "nightly") for part in (" 321 ", "$0.70", "budget_exceeded"))
    assert "$0.20" in row(listed, "plan")
    assert "$0.01" in row(listed, "shop/")
    assert [run["tokens"] for run in json.loads(skilld("ps", "nightly", "--json").out)] == [1, 20]
    assert "In all    $0.70, 321 tokens, with 2 runs under it" in skilld("why", "nightly").out

    for run in (middle, root):
        wire.call("finish", run=run)
    assert sandbox.ledger()[-1]["outcome"] == "ok"
    assert "budget_exceeded 321 $0.70 tokens in paint" in row(
        skilld("top", "--once").out, "nightly"
    )
    last = skilld("tail", "--once", "-n", 1).out
    assert "nightly budget_exceeded 321 tokens $0.70" in row(last, "nightly")
    told = skilld("why", "nightly").out
    sandbox.stop()
    for story in (told, skilld("why", "nightly").out):
        assert story.startswith(f"The job nightly (run {root}) finished")
        assert "Under it, paint ran out of budget." in story
        assert "paint has used 300 tokens, and its budget is 100" in story
        assert "In all    $0.70" in story


def test_why_finds_an_older_cron_job_by_its_lane_with_its_subagents_and_side_calls(sandbox, skilld):
    lane = "hermes:cron_0a1b2c3d4e5f_20261201_100000"
    append(
        sandbox.state / "accounting.jsonl",
        line(None, 1, lane="hermes:child", parent="turn", outcome="cycle", reason="loop"),
        line(None, 10, lane=lane, run="turn"),
        line(None, 100, lane=f"{lane}/title", t="2026-12-01T10:00:05Z"),
        line(None, 1000, lane=lane.replace("1201", "1130"), t="2026-11-30T10:00:00Z"),
    )
    told = json.loads(skilld("why", "0a1b2c3d4e5f", "--json").out)
    assert (told["record"]["run"], told["whole"]["tokens"]) == ("turn", 111)
    assert told["whole"]["setback"]["reason"] == "loop"
