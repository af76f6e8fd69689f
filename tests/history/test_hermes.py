import sqlite3
from contextlib import closing

import pytest

from skilld.hosts.hermes.adapter.places import OVERLAP_MARK
from tests.history.transcripts import MODEL, START, HermesState, iso
from tests.support.ledger_lines import append, line
from tests.support.model_server import billed


@pytest.fixture
def state(box):
    return HermesState(box.home / ".hermes")


def replies(count):
    counts = {"input_tokens": 100, "cache_read_tokens": 900, "output_tokens": 10}
    return {"cache_write_tokens": 0} | {name: each * count for name, each in counts.items()}


def calls(box):
    return [(each["skill"], each.get("model_calls", 0)) for each in box.ledger()]


def governed(box, session, start, end, count):
    when = {"t": iso(end), "wall_ms": round((end - start) * 1000)}
    live = line("live", lane=f"hermes:{session}", model_calls=count, **when, **replies(count))
    append(box.state / "accounting.jsonl", live)


def test_totals_are_exact_and_each_skills_share_is_marked_as_an_estimate(box, skilld, state):
    state.session("s").prompt().view("a").view("typo", success=False)
    state.view("b", file_path="notes.md").reply()
    assert "estimate" in skilld("import", "hermes")
    assert calls(box) == [("a", 3), (None, 1)]
    assert billed(box.ledger()) == replies(4)
    assert all(each["estimated"] for each in box.ledger())
    assert sum(each["cost_usd"] for each in box.ledger()) == pytest.approx(0.00404)


def test_skills_pasted_together_take_equal_shares(box, skilld, state):
    state.session("s", "cron").prompt("a", "b").reply().reply()
    skilld("import", "hermes")
    b, a, _ = box.ledger()
    assert billed([a]) == billed([b]) == replies(1)
    assert (a["skill"], a["origin"], a["priority"]) == ("a", "cron", 30)


def test_a_subagent_hangs_from_the_run_that_started_it(box, skilld, state):
    state.session("s", "cron").prompt("a").reply()
    state.session("child", "subagent", "s").prompt().reply()
    skilld("import", "hermes")
    a, _, child = box.ledger()
    assert (child["parent"], child["origin"], child["lane"]) == (a["run"], "cron", "hermes:child")


def test_a_session_that_went_on_adds_only_what_is_new(box, skilld, state):
    state.session("s").prompt("a").reply()
    skilld("import", "hermes")
    assert "Nothing new" in skilld("import", "hermes")
    state.reply()
    skilld("import", "hermes")
    state.prompt("b").reply()
    skilld("import", "hermes")
    assert billed(box.ledger()) == replies(3)
    assert [call for call in calls(box) if call[0]] == [("a", 1), ("b", 1)]


def test_what_was_governed_live_is_taken_off_the_totals(box, skilld, state):
    state.session("s").prompt("before").reply().prompt("during").reply().reply()
    governed(box, "s", START + 4, START + 6, 2)
    skilld("import", "hermes")
    assert calls(box) == [("live", 2), ("before", 1), (None, 0)]
    assert billed(box.ledger()) == replies(3)


def test_a_governed_turn_that_was_compressed_into_a_new_session_is_not_counted(box, skilld, state):
    state.session("s").prompt().reply().execute("UPDATE sessions SET end_reason = 'compression'")
    state.session("sequel", parent="s").prompt().reply()
    governed(box, "s", START + 2, START + 6, 2)
    assert "Nothing new" in skilld("import", "hermes")


def test_turns_that_overlapped_in_one_session_are_not_counted_again(box, skilld, state):
    state.session("s").prompt().reply().prompt().reply()
    governed(box, "s", START + 1, START + 6, 1)
    governed(box, f"s{OVERLAP_MARK}7f", START + 2, START + 5, 1)
    assert "Nothing new" in skilld("import", "hermes")


def test_messages_that_a_branch_or_a_compaction_copied_are_no_calls(box, skilld, state):
    state.session("s").prompt("a").reply().execute("UPDATE messages SET compacted = 1")
    copy = (
        "INSERT INTO messages SELECT ?, role, content, NULL, NULL, timestamp + 1, 0 FROM messages"
    )
    state.execute(copy, "s")
    state.session("branch", parent="s").execute(f"{copy} WHERE compacted", "branch")
    state.prompt("b").reply()
    skilld("import", "hermes")
    assert [call for call in calls(box) if call[0]] == [("a", 1), ("b", 1)]


def test_spend_without_messages_other_models_and_side_jobs_all_count(box, skilld, state):
    state.session("s").prompt("a").reply().bill().bill()
    usage = "INSERT INTO session_model_usage VALUES ('s', ?, ?, 0, 1, 100, 900, 0, 10)"
    state.execute(usage, "first", "").execute(usage, "small", "title_generation")
    for _ in range(2):
        skilld("import", "hermes")
    assert billed(box.ledger()) == replies(4)
    assert [each.get("model") for each in box.ledger()] == ["first", None, MODEL, "small"]


def test_hermes_own_cost_stands_in_for_an_unknown_price(box, skilld, state):
    state.session("s", model="new").prompt().view("a").reply()
    state.execute("UPDATE sessions SET estimated_cost_usd = 0.5")
    assert skilld("import", "hermes", "--json")["cost_usd"] == pytest.approx(0.5)


def test_the_providers_own_cost_beats_the_list_price(box, skilld, state):
    state.session("s", model="gpt-4o").prompt().view("a").reply()
    state.execute("ALTER TABLE sessions ADD actual_cost_usd DEFAULT 0.192")
    assert skilld("import", "hermes", "--json")["cost_usd"] == pytest.approx(0.192)


def test_an_older_hermes_notes_a_slash_command_as_system(box, skilld, state):
    note = '[SYSTEM: The user has invoked the "a" skill, and so on.]\nThe body.'
    state.session("s").message("user", note).reply()
    skilld("import", "hermes")
    assert calls(box) == [("a", 1), (None, 0)]


def test_a_cron_jobs_lines_say_whose_work_they_are(box, skilld, state):
    jobs = [{"id": "ab12", "name": "nightly", "prompt": "Work"}]
    append(state.path.parent / "cron/jobs.json", {"jobs": jobs})
    (box.home / "shop/.git").mkdir(parents=True)
    state.session(tick := "cron_ab12_20250601_120000", "cron").prompt("a").reply()
    state.session("child", "subagent", tick).prompt().reply()
    state.execute(f"ALTER TABLE sessions ADD cwd DEFAULT '{box.home}/shop/src'")
    state.execute("ALTER TABLE sessions ADD billing_provider DEFAULT 'acme'")
    skilld("import", "hermes")
    names = ("host", "job", "conversation", "project", "provider")
    whose = [tuple(map(each.get, names)) for each in box.ledger() if each.get("model_calls")]
    assert whose == [("hermes", "nightly", f"hermes:{tick}", str(box.home / "shop"), "acme")] * 2


def test_a_side_job_that_the_adapter_charged_to_the_turn_is_not_counted_again(box, skilld, state):
    state.session("s").prompt().reply()
    usage = "INSERT INTO session_model_usage VALUES ('s', 'small', ?, 0, 1, 100, 900, 0, 10)"
    state.execute(usage, "compression").execute(usage, "title_generation")
    governed(box, "s", START + 1, START + 4, 2)
    for _ in range(2):
        skilld("import", "hermes")
    assert billed(box.ledger()) == replies(3)


def test_calls_that_left_no_message_are_no_loop(box, skilld, state):
    state.session("s").prompt().reply().execute("UPDATE sessions SET api_call_count = 90")
    summary = skilld("import", "hermes", "--json")
    assert (summary["model_calls"], summary["loops"]) == (90, [])


def test_every_profile_is_read_under_its_name(box, skilld, state):
    state.session("s").prompt().reply()
    HermesState(box.home / ".hermes/profiles/studio").session("t").prompt().reply()
    skilld("import", "hermes")
    assert [each["profile"] for each in box.ledger()] == ["default", "studio"]


def test_the_database_and_its_folder_are_left_as_they_were(box, skilld, state):
    state.session("s").prompt().reply()
    before = {path: path.read_bytes() for path in state.path.parent.iterdir()}
    skilld("import", "hermes", state.path)
    assert {path: path.read_bytes() for path in state.path.parent.iterdir()} == before


def test_what_a_running_hermes_has_only_in_its_log_is_read(box, skilld, state):
    with closing(sqlite3.connect(state.path)) as running:
        running.execute("SELECT * FROM sessions").fetchall()
        state.session("s").prompt().reply()
        skilld("import", "hermes")
    assert billed(box.ledger()) == replies(1)


def test_bad_rows_and_an_older_schema_cost_no_other_session(box, skilld, state):
    state.session("bad").execute("UPDATE sessions SET input_tokens = 'many'")
    state.session("s").message("user", b"\xff\0").message("tool", None).reply("[{")
    state.reply('[{"function": 5}, 1]').message("user", '\0json:[{"text": 5}]')
    state.execute("DROP TABLE session_model_usage").execute("ALTER TABLE messages DROP compacted")
    assert skilld("import", "hermes", "--json")["unreadable_rows"] == 1
    assert billed(box.ledger()) == replies(2)


def test_a_damaged_database_is_named_and_the_other_profiles_are_imported(box, skilld, state):
    state.path.write_text("This is not a database. " * 10)
    HermesState(box.home / ".hermes/profiles/studio").session("t").prompt().reply()
    assert f"cannot read {state.path}" in skilld("import", "hermes", status=1)
    assert billed(box.ledger()) == replies(1)
