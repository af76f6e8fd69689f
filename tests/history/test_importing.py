import os
import signal
import time

import pytest

from skilld.client.spool import spool, spool_turn
from skilld.history.destination import LOCK_NAME
from skilld.ledger.locks import exclusive
from tests.history.transcripts import PRICES, HermesState, Transcript
from tests.support.ledger_lines import append, line
from tests.support.model_server import billed

DAILY_CAP = '[[caps]]\nname = "all"\nper = "day"\nmax_tokens = 100\n'


@pytest.mark.parametrize("host", ["claude-code", "hermes"])
def test_an_import_cut_off_at_any_line_is_completed_by_the_next(box, skilld, host):
    Transcript().slash("a").load("b", 1).reply(2).prompt().reply(4).save(box.home)
    state = HermesState(box.home / ".hermes").session("s").prompt("a", "b").view("c").reply()
    state.prompt().reply()
    skilld("import", host)
    ledger, expected = box.state / "accounting.jsonl", billed(box.ledger())
    lines = ledger.read_bytes().splitlines(keepends=True)
    for kept in range(len(lines)):
        ledger.write_bytes(b"".join(lines[:kept]) + lines[kept][:40])
        skilld("import", host)
        assert billed(box.ledger()) == expected
        assert len({each["run"] for each in box.ledger()}) == len(box.ledger())


def test_a_running_daemon_takes_the_lines_and_charges_them_to_no_cap(box, skilld):
    talk = Transcript(now=time.time() - 2000)
    for _ in range(600):
        talk.prompt().reply(50)
    talk.save(box.home)
    wire = box.serve(PRICES + DAILY_CAP)
    for _ in range(2):
        skilld("import", "claude-code")
    assert billed(box.ledger())["output_tokens"] == 30_000
    assert wire.call("admit", skill="a")["verdict"] == "go"


def test_a_conversation_with_a_live_run_waits_even_if_the_daemon_is_down(box, skilld):
    Transcript().prompt().reply().save(box.home)
    box.serve().call("admit", skill=None, lane="claude-code:s1")
    assert skilld("import", "claude-code", "--json")["busy_lanes"] == ["claude-code:s1"]
    box.stop(signal.SIGKILL)
    assert "import again later" in skilld("import", "claude-code")
    assert box.ledger() == []


def test_a_conversation_with_spooled_usage_waits(box, skilld):
    HermesState(box.home / ".hermes").session("s").prompt().reply()
    assert spool({"lane": "hermes:s", "calls": [{"tokens": 10}]})
    assert skilld("import", "hermes", "--json")["busy_lanes"] == ["hermes:s"]
    assert box.ledger() == []


def test_a_conversation_with_a_spooled_turn_waits(box, skilld):
    HermesState(box.home / ".hermes").session("s").prompt().reply()
    usage = {"kind": "usage", "key": "k", "tokens": 10}
    assert spool_turn({"turn": {"id": "t", "lane": "hermes:s"}, "reports": [usage]})
    assert skilld("import", "hermes", "--json")["busy_lanes"] == ["hermes:s"]
    assert box.ledger() == []


def test_a_named_pipe_in_the_spool_is_passed_over(box, skilld):
    Transcript().prompt().reply().save(box.home)
    (box.state / "spool").mkdir()
    os.mkfifo(box.state / "spool/pipe.jsonl")
    skilld("import", "claude-code")
    assert len(box.ledger()) == 1


def test_a_second_import_at_once_is_turned_away(box, skilld):
    Transcript().prompt().reply().save(box.home)
    with exclusive(box.state / LOCK_NAME, AssertionError()):
        assert "another import" in skilld("import", "claude-code", status=1)


def test_a_ledger_that_cannot_be_understood_is_not_added_to(box, skilld):
    Transcript().prompt().reply().save(box.home)
    append(box.state / "accounting.jsonl", line(v=99))
    assert "upgrade skilld" in skilld("import", "claude-code", status=1)
    assert len(box.ledger()) == 1


def test_damaged_claims_are_named_and_can_be_deleted_without_counting_twice(box, skilld):
    Transcript().prompt().reply().save(box.home)
    skilld("import", "claude-code")
    (claims := box.state / "import-v1.sqlite").write_text("This is not a database. " * 10)
    assert str(claims) in skilld("import", "claude-code", status=1)
    claims.unlink()
    assert "Nothing new" in skilld("import", "claude-code")


def test_two_commands_give_a_new_user_their_own_spend(sandbox):
    Transcript().slash("notes").reply(100_000, model="claude-opus-4-1").save(sandbox.home)
    assert sandbox.cli("import", "claude-code").returncode == 0
    (row,) = [row for row in sandbox.cli("report").stdout.splitlines() if "notes" in row]
    assert "$7.50" in row
