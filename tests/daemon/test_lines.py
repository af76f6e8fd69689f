import pytest

from skilld.daemon import lines
from skilld.daemon.lines import CROWDED_OUT, SHORT_LINE_BYTES, TOO_LONG, Splitter, UnfinishedLines
from skilld.protocol import MAX_LINE_BYTES

LONG = b"x" * 2 * SHORT_LINE_BYTES


@pytest.mark.parametrize("chunk_bytes", [4099, 65536])
def test_a_line_is_kept_up_to_the_limit_however_it_is_cut(chunk_bytes):
    longest, splitter = b"x" * MAX_LINE_BYTES, Splitter(unfinished := UnfinishedLines())
    text = b"\n".join([b"a", longest, longest + b"x", b"", longest * 2, b"b", b""])
    chunks = (text[start : start + chunk_bytes] for start in range(0, len(text), chunk_bytes))
    found = [line for chunk in chunks for line in splitter.split(chunk)]
    assert found == [b"a", longest, TOO_LONG, b"", TOO_LONG, b"b"]
    assert unfinished.total_bytes == 0


def test_the_long_line_that_has_been_silent_longest_makes_room(monkeypatch, caplog):
    monkeypatch.setattr(lines, "MAX_UNFINISHED_BYTES", 3 * len(LONG))
    unfinished = UnfinishedLines()
    short, steady, silent, new = (Splitter(unfinished) for _ in range(4))
    for splitter, chunk in (
        (short, b"s"),
        (steady, LONG),
        (silent, LONG),
        (steady, LONG),
        (new, LONG),
    ):
        assert splitter.split(chunk) == []
    assert silent.split(b"more") == []
    assert silent.split(b"rest\nnext\n") == [CROWDED_OUT, b"next"]
    assert [short.split(b"\n"), steady.split(b"\n")] == [[b"s"], [LONG * 2]]
    new.close()
    assert unfinished.total_bytes == 0
    assert "unfinished" in caplog.text
