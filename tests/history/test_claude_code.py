import codecs
import json

import pytest

from skilld.history import reading, turns
from tests.history.transcripts import MODEL, START, Transcript, iso
from tests.support.daemon import write_skill
from tests.support.ledger_lines import append, line
from tests.support.model_server import billed


def outputs(box):
    totals = {}
    for each in box.ledger():
        totals[each["skill"]] = totals.get(each["skill"], 0) + each.get("output_tokens", 0)
    return totals


def runs(box):
    return {each["skill"]: each for each in box.ledger()}


def governed(box, session, start, end):
    fields = {"t": iso(end), "wall_ms": round((end - start) * 1000)}
    append(box.state / "accounting.jsonl", line("live", 1, lane=f"claude-code:{session}", **fields))


def test_a_streamed_message_counts_its_final_output_and_importing_twice_adds_nothing(box, skilld):
    talk = Transcript().prompt()
    for output in (9, 9, 159):
        talk.reply(output, id="m")
    talk.save(box.home)
    assert skilld("import", "claude-code", "--json")["output_tokens"] == 159
    (written,) = box.ledger()
    assert (written["model_calls"], written["cost_usd"]) == (1, 0.001159)
    assert "Nothing new" in skilld("import", "claude-code")
    assert box.ledger() == [written]


def test_a_prompt_between_a_messages_rows_does_not_cut_it_short(box, skilld):
    Transcript().prompt().reply(9, id="m").prompt().reply(159, id="m").reply(1).save(box.home)
    skilld("import", "claude-code")
    assert [each["output_tokens"] for each in box.ledger()] == [159, 1]


def test_spend_goes_to_the_latest_skill_and_back_to_one_that_is_loaded_again(box, skilld):
    talk = Transcript().prompt().load("a", 1).reply(2).load("b", 4).reply(8).load("a", 16).reply(32)
    talk.prompt().reply(64).save(box.home)
    skilld("import", "claude-code")
    b, a, turn, later = box.ledger()
    assert outputs(box) == {None: 65, "a": 38, "b": 24}
    assert (b["parent"], b["sponsor"], a["parent"]) == (a["run"], turn["run"], turn["run"])
    assert (a["wall_ms"], b["wall_ms"], turn["wall_ms"]) == (4000, 3000, 9000)
    assert later["carried_skill"] == "a"
    assert not any(each.get("estimated") for each in box.ledger())


def test_tokens_are_output_and_growth_and_the_first_prompt_is_nobodys(box, skilld):
    talk = Transcript().prompt().load("a", 10, 12_000).reply(20, 12_510).reply(30, 400)
    talk.save(box.home)
    skilld("import", "claude-code")
    assert {skill: run["tokens"] for skill, run in runs(box).items()} == {None: 10, "a": 550}


def test_a_typed_skill_is_a_run_that_pays_for_its_body_and_a_local_command_is_none(box, skilld):
    talk = Transcript().prompt("<command-name>/model</command-name>")
    talk.prompt("<local-command-stdout>Set.</local-command-stdout>")
    talk.slash("a", "word" * 500).reply(10, attributionSkill="a").save(box.home)
    skilld("import", "claude-code")
    assert outputs(box) == {"a": 10, None: 0}
    assert 510 <= runs(box)["a"]["tokens"] < 530


def test_a_load_that_failed_is_no_run_and_one_known_only_by_its_label_is(box, skilld):
    talk = Transcript().prompt().load("typo", 1, failed=True).reply(2)
    talk.reply(4, attributionSkill="a").save(box.home)
    skilld("import", "claude-code")
    assert outputs(box) == {None: 3, "a": 4}


def test_a_run_takes_its_skills_name_tier_and_priority_from_the_catalog(box, skilld):
    path = write_skill(box.home / ".claude/skills", "notes", "tier: creative\npriority: 70")
    path.parent.rename(path.parent.with_name("folder"))
    Transcript().prompt().load("folder").reply().save(box.home)
    skilld("import", "claude-code")
    assert (runs(box)["notes"]["tier"], runs(box)["notes"]["priority"]) == ("creative", 70)


def test_a_subagent_hangs_from_the_run_that_started_it(box, skilld):
    talk = Transcript().prompt().load("a", 1).reply(2)
    helper = Transcript(agent="x", now=talk.now).prompt().load("a", 4).reply(8).save(box.home)
    talk.now += 10
    talk.load("b", 16).reply(32).save(box.home)
    skilld("import", "claude-code", helper.parents[2] / "s1.jsonl")
    child = box.ledger()[0]
    assert (child["lane"], child["parent"]) == ("claude-code:s1/x", runs(box)["a"]["run"])
    assert outputs(box) == {None: 13, "a": 18, "b": 32}


def test_a_forked_skill_pays_for_its_subagent_and_not_for_what_comes_after(box, skilld):
    talk = Transcript().prompt().load("fork", 1, status="forked").reply(2)
    talk.save(box.home)
    Transcript(agent="x", now=START + 1).body("fork").reply(4).save(box.home)
    skilld("import", "claude-code")
    assert outputs(box) == {"fork": 4, None: 3}


def test_an_interrupted_turn_is_cancelled(box, skilld):
    Transcript().slash("a").reply().prompt("[Request interrupted by user]").save(box.home)
    skilld("import", "claude-code")
    assert runs(box)["a"]["outcome"] == "cancelled"


def test_a_resumed_conversation_adds_only_its_new_calls_even_once_the_original_is_gone(box, skilld):
    talk = Transcript().prompt().load("a", 1).reply(2).reply(4)
    original = talk.save(box.home)
    talk.copy("whole").prompt().reply(8).save(box.home)
    skilld("import", "claude-code")
    original.unlink()
    tail = talk.copy("tail")
    del tail.rows[:-1]
    tail.reply(16).save(box.home)
    skilld("import", "claude-code")
    assert billed(box.ledger())["output_tokens"] == 31


def test_a_turn_that_went_on_after_an_import_gets_a_late_line(box, skilld):
    talk = Transcript().slash("a").reply(9, id="m")
    talk.save(box.home)
    skilld("import", "claude-code")
    talk.reply(159, id="m").reply(1).save(box.home)
    for _ in range(2):
        skilld("import", "claude-code")
    first, _, late = box.ledger()
    assert (late["source"], late["parent"], late["output_tokens"]) == ("late", first["run"], 151)


def test_only_the_turns_that_were_governed_live_are_left_out_in_copies_too(box, skilld):
    talk = Transcript().prompt().reply(1).prompt().reply(2).reply(4).prompt().reply(8)
    talk.save(box.home)
    talk.copy("s2").prompt().reply(16).save(box.home)
    governed(box, "s1", START + 2.9, START + 5.1)
    governed(box, "other", START, START + 10)
    assert "governed live" in skilld("import", "claude-code")
    assert billed(box.ledger())["output_tokens"] == 25


def test_a_copy_that_names_its_origin_is_governed_with_it(box, skilld):
    Transcript("s2").prompt().reply(1, requestSessionId="s1").prompt().reply(2).save(box.home)
    governed(box, "s1", START + 0.9, START + 2.1)
    skilld("import", "claude-code")
    assert billed(box.ledger())["output_tokens"] == 2


@pytest.mark.parametrize(
    ("junk", "skipped"),
    [
        (b'{"type":"summary","message":7}\n\n', 0),
        (b"[1]\n", 1),
        (b"\xff\x00 not json\n", 1),
        (b"[" * 5000 + b"\n", 1),
        (b'{"type":"assistant","message":{"id":"x","usage":{"input_tokens":-1}}}\n', 1),
        (b'{"type":"assistant","message":{"model":"<synthetic>","usage":{"input_tokens":1}}}\n', 0),
        (b'{"type":"user","message":{"content":"' + b"x" * 20_000 + b'"}}\n', 1),
        (b'{"parentUuid":null,"type":"assist', 1),
    ],
    ids=range(8),
)
def test_a_bad_row_costs_no_other_row(box, skilld, monkeypatch, junk, skipped):
    monkeypatch.setattr(reading, "MAX_ROW_BYTES", 10_000)
    path = Transcript().prompt().reply(1).reply(2).save(box.home)
    *first, last = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*first, junk, last]))
    summary = skilld("import", "claude-code", "--json")
    assert (summary["model_calls"], summary["unreadable_rows"]) == (2, skipped)


def test_half_an_emoji_a_byte_order_mark_and_crlf_change_nothing(box, skilld):
    path = Transcript().reply(1).prompt("cut \ud83d").load("a\ud83d", 2).reply(4).save(box.home)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    skilld("import", "claude-code")
    assert outputs(box) == {None: 3, "a?": 4}


def test_an_endless_turn_is_cut_and_loses_nothing(box, skilld, monkeypatch):
    monkeypatch.setattr(turns, "MAX_TURN_CALLS", 2)
    Transcript().slash("a").reply(1).reply(2).reply(4).save(box.home)
    skilld("import", "claude-code")
    assert (len(box.ledger()), outputs(box)["a"]) == (4, 7)


def test_an_unknown_model_is_unpriced_unless_the_host_recorded_a_cost(box, skilld):
    path = Transcript().prompt().reply(model="new").prompt().reply(model="newer").save(box.home)
    counts = {"inputTokens": 5, "cacheReadInputTokens": 995, "cacheCreationInputTokens": 0}
    totals = {"new[1m]": {**counts, "outputTokens": 10, "costUSD": 0.25}}
    with path.open("a") as file:
        print(json.dumps({"type": "cost-state", "modelUsage": totals}), file=file)
    assert "No price is known for newer" in skilld("import", "claude-code")
    costs = [(each["cost_usd"], each.get("estimated")) for each in box.ledger()]
    assert costs == [(0.25, True), (None, None)]


def test_an_advisor_and_the_fast_speed_are_priced_as_they_are_live(box, skilld):
    advisor = {"type": "advisor_message", "model": MODEL, "input_tokens": 0, "output_tokens": 10**6}
    talk = Transcript().prompt().reply(9, id="m").reply(10, id="m")
    talk.rows[-1]["message"]["usage"]["iterations"] = [advisor]
    for speed in ("standard", "fast"):
        talk.prompt().reply(10**6, model="claude-opus-4-6")
        talk.rows[-1]["message"]["usage"]["speed"] = speed
    talk.save(box.home)
    skilld("import", "claude-code")
    advised, standard, fast = (each["cost_usd"] for each in box.ledger())
    assert advised == 1.00101
    assert fast >= 2 * standard


def test_the_summary_names_both_kinds_of_token(box, skilld):
    Transcript().prompt().reply(10, 50_000).reply(10, 50_100).save(box.home)
    text = skilld("import", "claude-code")
    assert "100,120 billed tokens, which count the whole prompt" in text
    assert "110 tokens of output and new input" in text


def test_a_place_without_transcripts_is_named(box, skilld):
    assert ".claude/projects holds no" in skilld("import", "claude-code", status=1)
    assert "nowhere is no file" in skilld("import", "claude-code", "nowhere", status=2)


@pytest.mark.parametrize("content", [b"SQLite format 3\0", '{"type":"user"}\n'.encode("utf-16")])
def test_a_file_that_is_no_transcript_is_named(box, skilld, content):
    (path := box.home / "file.jsonl").write_bytes(content)
    assert "file.jsonl" in skilld("import", "claude-code", path, status=1)
