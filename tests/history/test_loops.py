import pytest

from tests.history.transcripts import HermesState, Transcript
from tests.support.daemon import write_skill

CALL_USD = 0.00101


def retry_build(talk, times=81):
    for attempt in range(times):
        talk.shell("make", f"error: no rule to make target ({attempt * 7} ms)", failed=True)
    return talk


def test_a_build_retried_81_times_is_found_by_import_and_by_replay(box, skilld):
    retry_build(Transcript().prompt()).reply().prompt().reply().save(box.home)
    text = skilld("import", "claude-code")
    assert "1 turn went in a loop, and spent $0.05 after" in text
    assert "Bash keeps failing" in text
    loop, honest = box.ledger()
    assert (loop["would_stop"], honest.get("would_stop")) == ("loop", None)
    assert loop["would_save_usd"] == pytest.approx((82 - 32) * CALL_USD)
    replayed = skilld("replay", "--json")
    assert [each["run"] for each in replayed["loops"]] == [loop["run"]]
    assert (replayed["saved"]["model_calls"], replayed["good_runs_stopped"]) == (50, 0)
    assert replayed["saved"]["cost_usd"] == loop["would_save_usd"]
    assert "Bash keeps failing" in skilld("replay")
    assert "no rule" not in (box.state / "accounting.jsonl").read_text()


def test_a_loop_in_hermes_is_found(box, skilld):
    state = HermesState(box.home / ".hermes").session("s").prompt()
    for attempt in range(40):
        state.shell("make", f"error after {attempt} ms", 2)
    (loop,) = skilld("import", "hermes", "--json")["loops"]
    assert loop["message"].endswith("terminal keeps failing.")


def test_a_patient_wait_and_work_that_advances_are_no_loops(box, skilld):
    talk = Transcript().prompt()
    for _ in range(40):
        talk.shell("sleep 60; gh run view", "pending", seconds=60)
    for length in range(40):
        talk.shell("cat " + "x" * length, "text")
    talk.save(box.home)
    assert skilld("import", "claude-code", "--json")["loops"] == []


def test_all_of_a_turn_counts_after_its_loop_whatever_else_would_have_stopped_it(box, skilld):
    write_skill(box.home / ".claude/skills", "urgent", "priority: 90")
    write_skill(box.home / ".claude/skills", "deferred", "priority: 5\nbudget: {max_tokens: 1}")
    talk = retry_build(Transcript().slash("urgent").load("deferred"), 35).load("urgent").reply()
    Transcript(agent="x", now=talk.now).prompt().reply().save(box.home)
    talk.now += 5
    talk.reply().save(box.home)
    (loop,) = skilld("import", "claude-code", "--json")["loops"]
    saved = {
        each["skill"]: each.get("would_save_usd", 0) for each in box.ledger() if each["parent"]
    }
    assert (saved["urgent"], saved[None]) == (2 * CALL_USD, CALL_USD)
    assert loop["cost_usd"] == pytest.approx(sum(saved.values()))
