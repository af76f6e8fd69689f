"""Reading usage from a transcript that is still being written."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skilld.hosts.claude_code.adapter.transcript import News
from skilld.hosts.hooks.transcript import new_cursor
from skilld.tokens import estimate_tokens
from tests.hosts.claude_code.stand_in import append, reply_row


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session.jsonl"


def outputs(news):
    return [call["usage"]["output_tokens"] for call in news.calls]


def user_row(text, **more):
    return {"type": "user", "timestamp": "2026", "message": {"content": text}, **more}


def test_a_streamed_message_is_one_call_with_its_last_output(path):
    cursor = new_cursor()
    append(path, reply_row("a", 9, None), reply_row("a", 9, None))
    assert outputs(News(path, cursor, is_settled=False)) == []
    append(path, reply_row("a", 159), reply_row("a", 159))
    assert outputs(News(path, cursor, is_settled=False)) == [159]
    assert outputs(News(path, cursor, is_settled=True)) == []


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 500), st.booleans()), max_size=12))
def test_the_totals_do_not_depend_on_where_writes_and_reads_fall(tmp_path_factory, reads):
    path = tmp_path_factory.getbasetemp() / "pieces.jsonl"
    cursor = new_cursor()
    rows = [("a", 9, None), ("a", 159), ("b", 5, None), ("c", 1, None), ("c", 2, None), ("c", 40)]
    whole = "".join(json.dumps(reply_row(*row)) + "\n" for row in rows)
    calls, written = [], 0
    for length, settled in [*reads, (len(whole), True)]:
        written += length
        path.write_text(whole[:written])
        calls += News(path, cursor, settled).calls
    assert sum(call["usage"]["output_tokens"] for call in calls) == 204
    assert sum(call["usage"]["input_tokens"] for call in calls) == 300
    assert len({call["key"] for call in calls}) == len(calls)


def test_copied_made_up_and_damaged_rows_are_passed_over(path):
    cursor = new_cursor()
    made_up = reply_row("error")
    made_up["message"]["model"] = "<synthetic>"
    path.write_bytes(b'{"type":"assistant","usage"\n\xff"usage"\n["usage"]\n{"usage":1}\n')
    append(path, reply_row("copy", timestamp="2020-01-01T00:00:00.000Z"), made_up)
    append(path, reply_row("undated", timestamp=None), reply_row("real", 7))
    assert outputs(News(path, cursor, is_settled=True)) == [7]


def test_a_transcript_that_was_rewritten_counts_nothing_twice(path):
    cursor = new_cursor()
    kept = [reply_row(f"m{n}", timestamp=f"2999-01-01T00:00:{n:02}.000Z") for n in range(30)]
    append(path, user_row("x" * 5000), *kept)
    assert len(News(path, cursor, is_settled=True).calls) == 30
    path.unlink()
    append(path, *kept, reply_row("new", 7, timestamp="2999-01-02T00:00:00.000Z"))
    assert outputs(News(path, cursor, is_settled=True)) == [7]


def test_only_the_hosts_own_words_tell_of_an_interruption(path):
    cursor = new_cursor()
    words = "[Request interrupted by user]"
    append(path, user_row([{"type": "tool_result", "content": words}]), user_row(f"See {words}"))
    assert News(path, cursor, is_settled=True).ending == ("", None)
    append(path, user_row([{"type": "text", "text": words}]))
    assert News(path, cursor, is_settled=True).ending == ("2026", "cancelled")


@pytest.mark.parametrize("words", ["plan the week ", "план на неделю ", "一周计划"])
def test_a_pasted_body_has_as_many_tokens_as_an_import_gives_it(path, words):
    cursor, body = new_cursor(), f"Base directory for this skill: /plan\n{words * 50}"
    append(path, user_row(body, isMeta=True))
    assert News(path, cursor, is_settled=True).body_tokens == estimate_tokens(body)
