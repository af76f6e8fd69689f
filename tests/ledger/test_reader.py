import codecs
import gzip
import json
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skilld.errors import SkilldError
from skilld.ledger import reader
from skilld.ledger.archive import archive_path, tidy
from skilld.ledger.reader import Line, Skipped, read_batches, read_ledger
from skilld.model import Record, Spend
from skilld.report import csv_rows, page, table
from skilld.report.query import GROUPINGS, Query
from skilld.report.summary import summarise
from skilld.report.tally import Tally
from tests.support.ledger_lines import append, encoded, line

NOW = datetime(2026, 12, 25, tzinfo=UTC)


def read(tmp_path, data, span=None):
    path, skipped = tmp_path / "ledger", Skipped()
    path.write_bytes(data)
    return [entry for batch in read_batches(path, skipped, span=span) for entry in batch], skipped


def test_a_record_is_read_back_as_it_was_written(tmp_path):
    first = ("2026-12-01T10:00:00.120Z", "a", 40, "creative", 7, 1, 9, "ok", None, "r2", "r1", "p")
    record = Record(*first, 1, "cron", 3, 0.25, models={"m": Spend(tokens=7)}, sponsor="")
    [entry], _ = read(tmp_path, msgspec.json.encode(record))
    moment = datetime(2026, 12, 1, 10, 0, 0, 120_000, UTC)
    assert msgspec.structs.asdict(entry) == msgspec.structs.asdict(record) | {"t": moment}


def test_the_first_eight_fields_are_enough_and_unknown_ones_are_ignored(tmp_path):
    eight = dict(list(line("a", 5).items())[:8])
    entries, skipped = read(tmp_path, encoded(eight, eight | {"new": [1]}))
    assert [(e.tokens, e.profile, e.cost_usd) for e in entries] == [(5, "default", None)] * 2
    assert skipped == Skipped()


@pytest.mark.parametrize(
    "bad",
    [
        b"not json",
        b'{"t":"2026-12-01T10:00:00Z","skill":',
        b"[1]",
        b'{"skill":"\xff"}',
        b'{"x":' + b"[" * 100_000,
        b'{"x":"' + b"y" * 3 * reader.MAX_LINE_BYTES + b'"}',
        encoded(line(tokens=-1)),
        encoded(line(tokens=10**30)),
        encoded(line(cost_usd=float("nan"))),
        encoded(line(t="yesterday")),
        encoded(line(t="2026-12-01T10:00:00")),
    ],
    ids=lambda bad: str(len(bad)),
)
def test_a_damaged_line_is_counted_and_spares_its_neighbours(tmp_path, bad):
    entries, skipped = read(tmp_path, encoded(line("a")) + bad + b"\n" + encoded(line("b")))
    assert [entry.skill for entry in entries] == ["a", "b"]
    assert skipped == Skipped(damaged=1)


def test_a_newer_line_is_reported_as_such_and_not_guessed_at(tmp_path):
    entries, skipped = read(tmp_path, encoded(line("a"), line("b", v=2), {"v": 3}))
    assert [entry.skill for entry in entries] == ["a"]
    assert skipped == Skipped(newer=2)
    assert "upgrade skilld" in skipped.warnings()[0]


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.replace(b"\n{", b"\n\0\0\0{"),
        lambda data: data.replace(b": 5,", b": 5.0,"),
        bytes.rstrip,
        gzip.compress,
    ],
)
def test_a_file_that_another_tool_saved_reads_the_same(tmp_path, resave):
    data = encoded(line("a", 5), line("b", 5))
    assert read(tmp_path, resave(data)) == read(tmp_path, data)


def test_utf16_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(SkilldError, match="save it as UTF-8"):
        read(tmp_path, encoded(line()).decode().encode("utf-16"))


def test_a_cut_gzip_file_gives_the_lines_before_the_cut(tmp_path):
    packed = gzip.compress(encoded(*(line("a", n) for n in range(2000))))
    entries, skipped = read(tmp_path, packed[: len(packed) // 2])
    assert len(entries) > 500
    assert [entry.tokens for entry in entries] == list(range(len(entries)))
    assert skipped == Skipped(damaged=1)


def test_spans_share_out_the_lines_wherever_they_meet(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "CHUNK_BYTES", 50)
    data = encoded(line("a"), line("b"), line("c"))
    for cut in range(len(data) + 1):
        before, _ = read(tmp_path, data, range(cut))
        after, _ = read(tmp_path, data, range(cut, len(data)))
        assert [entry.skill for entry in before + after] == ["a", "b", "c"]


def test_rotation_and_compression_in_mid_read_lose_and_repeat_nothing(tmp_path):
    append(archive_path(tmp_path, NOW), line("a"))
    append(archive_path(tmp_path, NOW), line("b"))
    current = append(tmp_path / "accounting.jsonl", line("c"))
    entries = read_ledger(tmp_path, Skipped())
    assert next(entries).skill == "a"
    current.rename(archive_path(tmp_path, NOW))
    tidy(tmp_path, None, NOW)
    assert [entry.skill for entry in entries] == ["b", "c"]


VALUES = st.one_of(
    st.sampled_from([None, True, 0, 1, 10**18, 2**63, 1e15, 1e308, "", "late", "same"]),
    st.sampled_from(["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-23:00"]),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=8),
    st.dictionaries(
        st.text(max_size=2),
        st.dictionaries(st.sampled_from(Spend.__struct_fields__), st.integers(), max_size=3),
        max_size=2,
    ),
)
ALTERED = st.dictionaries(st.sampled_from(Line.__struct_fields__), VALUES, max_size=2).map(
    lambda fields: json.dumps(line(tokens=5, run="same", parent="same") | fields).encode()
)
TORN = st.builds(lambda text, cut: text[:cut], ALTERED, st.integers(0, 200))


@settings(max_examples=80)
@given(st.lists(ALTERED | TORN | st.binary(max_size=30), max_size=6), st.sampled_from(GROUPINGS))
def test_no_input_breaks_the_reader_or_a_report_or_hides_an_intact_line(texts, by):
    intact = encoded(line("intact", 7, run="intact"))
    entries = reader.decode(intact + b"".join(text + b"\n" + intact for text in texts), Skipped())
    assert sum(entry.run == "intact" for entry in entries) == len(texts) + 1

    tally = Tally()
    tally.add([entries], Query(by))
    report = summarise(tally, Query(by))
    assert report.total.tokens == sum(entry.tokens for entry in entries)
    json.dumps(report.as_json(), allow_nan=False)
    for shown in (table.render(report, 80, 0), csv_rows.render(report), page.render(report, 0)):
        assert shown.replace("\n", "").isprintable()
