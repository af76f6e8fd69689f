"""An import adds nothing to what the released import wrote, though it shares turns out anew."""

import pytest

from tests.history.transcripts import HermesState, Transcript
from tests.support.model_server import billed
from tests.support.released import as_released

pytestmark = pytest.mark.integration


def test_what_the_released_import_counted_is_not_counted_again(box, skilld):
    talk = Transcript().slash("a").load("b", 1).reply(2).load("a", 4).reply(8)
    Transcript(agent="x", now=talk.now).prompt().load("c", 16).reply(32).save(box.home)
    talk.now += 10
    talk.load("b", 64).reply(128).prompt().load("a", 256).load("b", 512).load("a", 1024)
    talk.reply(2048).save(box.home)
    talk.copy("s2").prompt().reply(4096).save(box.home)
    state = HermesState(box.home / ".hermes").session("s").prompt("a").view("b").view("a").reply()
    state.execute("INSERT INTO session_model_usage VALUES ('s', 'm', 'title', 0, 1, 5, 0, 0, 1)")
    state.session("bare").bill().session("child", "subagent", "s").prompt().reply()
    for host in ("claude-code", "hermes"):
        with as_released():
            assert box.cli("import", host).returncode == 0
        assert "Nothing new" in skilld("import", host)
    assert billed(box.ledger())["output_tokens"] == 8191 + 51

    before = sum(each["cost_usd"] or 0 for each in box.ledger())
    talk.reply(8192).save(box.home)
    state.reply()
    for host in ("claude-code", "hermes") * 2:
        skilld("import", host)
    assert billed(box.ledger())["output_tokens"] == 16_383 + 61
    after = sum(each["cost_usd"] or 0 for each in box.ledger())
    assert after - before == pytest.approx((9192 + 1010) / 10**6)
