import gzip
import math
import random
import statistics
from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from skilld.ledger import reader
from skilld.ledger.archive import archive_path, tidy
from skilld.report import lineage, scan, tally
from skilld.report.query import GROUPINGS, Query
from skilld.report.summary import Carried, Observed, summarise
from tests.support.ledger_lines import append, encoded, line

NOW = datetime(2026, 12, 25, tzinfo=UTC)


def report_on(*sources, **options):
    query = Query(**{"zone": UTC} | options)
    return summarise(scan.scan(sources, query), query)


@pytest.fixture
def report(tmp_path):
    def of(*lines, **options):
        path = tmp_path / "ledger.jsonl"
        path.write_bytes(encoded(*lines))
        return report_on(path, **options)

    return of


def by_key(report, *fields):
    values = ([getattr(row, field) for field in fields] for row in report.rows)
    return {
        row.key: tuple(value) if len(fields) > 1 else value[0]
        for row, value in zip(report.rows, values, strict=True)
    }


def test_a_whole_conversation_is_not_charged_to_every_skill_it_touched(report):
    found = report(
        line("B", 5_000, run="b", parent="a"),
        line("A", 10_000, run="a", parent="turn", follows=True),
        line(None, 985_000, run="turn"),
    )
    assert by_key(found, "tokens", "inclusive_tokens") == {
        None: (985_000, 985_000),
        "A": (10_000, 15_000),
        "B": (5_000, 5_000),
    }
    assert found.total.tokens == 1_000_000


def test_a_follower_counts_for_its_sponsor_and_not_for_the_skill_before_it(report):
    found = report(
        line("free", 1000, run="f", parent="next", follows=True, sponsor=""),
        line("next", 100, run="next", parent="first", follows=True, sponsor="outer"),
        line("first", 10, run="first", parent="outer"),
        line("outer", 1, run="outer"),
    )
    assert by_key(found, "inclusive_tokens") == {
        "free": 1000,
        "next": 100,
        "first": 10,
        "outer": 111,
    }


def test_a_late_line_adds_spend_to_its_run_and_that_runs_callers_but_is_no_run(report):
    found = report(
        line("b", 10, run="b", parent="a", outcome="budget_exceeded"),
        line("a", 1, run="a"),
        line("b", 100, parent="b", source="late", outcome="budget_exceeded"),
    )
    assert by_key(found, "runs", "budget_stops", "tokens", "inclusive_tokens") == {
        "b": (1, 1, 110, 110),
        "a": (1, 0, 1, 111),
    }


def test_a_filter_keeps_what_the_chosen_runs_called(report):
    lines = (line("b", 10, parent="a", cost_usd=0.2), line("a", 1, run="a", cost_usd=0.1))
    found = report(*lines, filters={"skill": ("a*",)})
    assert by_key(found, "tokens", "inclusive_tokens", "inclusive_cost_usd") == {"a": (1, 11, 0.3)}


def random_forest(seed):
    """Lines in any order, with repeats in an ancestry and parents that have not ended."""
    chance, lines = random.Random(seed), []
    for number in range(400):
        parent = str(chance.randrange(-5, number)) if chance.random() < 0.8 else None
        fields = {"run": str(number), "parent": parent, "cost_usd": chance.randrange(99) / 1000}
        fields["t"] = f"2026-12-{chance.randint(1, 9):02}T{chance.randrange(24):02}:00:00Z"
        fields |= {"tool_calls": 1, "wall_ms": 2, "wait_ms": 3, "model": chance.choice("xy")}
        fields |= {"carried_skill": "a", "would_stop": chance.choice([None, "cycle"])}
        lines.append(line(chance.choice([None, *"abcd"]), chance.randrange(1000), **fields))
    chance.shuffle(lines)
    return lines


@pytest.mark.parametrize("seed", range(3))
def test_figures_equal_a_plain_recomputation(report, monkeypatch, seed):
    monkeypatch.setattr(lineage, "_CHILDREN_AT_ONCE", 50)
    monkeypatch.setattr(tally, "_LINES_AT_ONCE", 16)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 4096)
    lines = random_forest(seed)
    runs, inclusive = {entry["run"]: entry for entry in lines}, Counter()
    for entry in lines:
        payers, above = {entry["skill"]}, entry
        while above := runs.get(above["parent"]):
            payers |= {above["skill"]} - {None}
        inclusive.update(dict.fromkeys(payers, entry["tokens"]))

    found = report(*lines)
    assert by_key(found, "inclusive_tokens") == inclusive
    for row in found.rows:
        tokens = sorted(entry["tokens"] for entry in lines if entry["skill"] == row.key)
        assert row.median_tokens == statistics.median(tokens)
        assert row.p95_tokens == tokens[math.ceil(len(tokens) * 95 / 100) - 1]


@pytest.mark.parametrize("by", GROUPINGS)
def test_every_grouping_adds_up_to_the_same_total(report, by):
    lines = random_forest(0)
    found = report(*lines, by=by)
    assert found.total.runs == sum(row.runs for row in found.rows) == len(lines)
    for field in ("tokens", "tool_calls", "wall_ms", "wait_ms"):
        expected = sum(entry[field] for entry in lines)
        assert getattr(found.total, field) == sum(by_key(found, field).values()) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_several_cores_give_the_same_report_as_one(tmp_path, monkeypatch):
    lines = random_forest(0)
    append(archive_path(tmp_path, NOW), *lines[:100], {"v": 2})
    tidy(tmp_path, None, NOW)
    append(tmp_path / "accounting.jsonl", "damaged", *lines[100:])
    alone = report_on(tmp_path)
    monkeypatch.setattr(scan, "PIECE_BYTES", 9_000)
    monkeypatch.setattr(scan, "_cores", lambda: 2)
    advanced = []
    assert summarise(scan.scan([tmp_path], Query(zone=UTC), advanced.append), Query()) == alone
    assert len(advanced) > 5
    assert sum(advanced) == scan.stored_bytes([tmp_path])
    assert (alone.total.runs, alone.skipped.damaged, alone.skipped.newer) == (400, 1, 1)


def test_a_rotation_in_mid_report_loses_no_line(tmp_path):
    append(archive_path(tmp_path, NOW), line("a", 1))
    current, rotations = append(tmp_path / "accounting.jsonl", line("a", 10)), [NOW]

    def rotate_once(_):
        if rotations:
            current.rename(archive_path(tmp_path, rotations.pop()))
            append(current, line("a", 100))

    assert summarise(scan.scan([tmp_path], Query(), rotate_once), Query()).total.tokens == 111


def test_dollars_add_up_without_drift(report):
    assert report(*[line(cost_usd=0.1)] * 3).total.cost_usd == 0.3
    assert report(*[line(cost_usd=0.1)] * 1000).total.cost_usd == 100


def test_unpriced_is_never_free(report):
    found = report(
        line("priced", 900, run="p", cost_usd=1.5),
        line("unknown", 5, parent="p", cost_usd=None),
        line("mixed", 5, cost_usd=0.5, unpriced_calls=1),
        line("local", 5, cost_usd=0.0),
        line("refused", 0, outcome="refused"),
    )
    assert by_key(found, "cost_usd", "unpriced", "inclusive_unpriced", "share") == {
        "priced": (1.5, False, True, 0.75),
        "mixed": (0.5, True, True, 0.25),
        "unknown": (None, True, True, None),
        "local": (0, False, False, 0),
        "refused": (0, False, False, 0),
    }


@pytest.mark.parametrize(("unpriced_tokens", "dearest"), [(1, "costly"), (10_000, "unknown")])
def test_rows_rank_by_dollars_unless_much_is_unpriced(report, unpriced_tokens, dearest):
    found = report(
        line("wordy", 900, cost_usd=0.1),
        line("costly", 100, cost_usd=2.0),
        line("unknown", unpriced_tokens),
    )
    assert found.rows[0].key == dearest


def test_a_run_on_several_models_is_split_among_them_and_counts_once(report):
    models = {
        "small": {"tokens": 10, "model_calls": 1, "unpriced_calls": 1},
        "large": {"tokens": 90, "model_calls": 2, "cost_nano_usd": 300_000_000},
    }
    mixed = line("a", 100, tool_calls=4, cost_usd=0.3, unpriced_calls=1, models=models)
    assert by_key(report(mixed, by="model"), "runs", "tokens", "tool_calls", "cost_usd") == {
        "large": (1, 90, 4, 0.3),
        "small": (0, 10, 0, None),
    }
    mixed |= {"would_stop": "cycle", "would_save_tokens": 50, "would_save_usd": 0.1}
    assert report(mixed, by="model").observed == [Observed("a", "stop", "cycle", 1, 50, 0.1, True)]


def test_days_and_the_trend_follow_the_operators_clock_through_its_change(report):
    lines = [
        line("a", 1, t="2026-11-01T03:59:59Z"),
        line("a", 10, t="2026-11-01T04:00:00Z"),
        line("a", 100, t="2026-11-02T04:59:59Z"),
        line("a", 1000, t="2026-11-03T05:00:00Z"),
    ]
    found = report(*lines, by="day", zone=ZoneInfo("America/New_York"))
    assert by_key(found, "tokens") == {"2026-10-31": 1, "2026-11-01": 110, "2026-11-03": 1000}
    assert found.total.trend == [1, 110, 0, 1000]


def test_carried_spend_is_shown_apart_and_not_charged_to_the_skill(report):
    found = report(line("a", 10, cost_usd=0.1), line(None, 500, carried_skill="a", cost_usd=2.0))
    assert by_key(found, "inclusive_tokens") == {None: 500, "a": 10}
    assert found.carried == [Carried("a", turns=1, tokens=500, cost_usd=2.0, unpriced=False)]


def test_observe_mode_shows_what_enforcing_would_have_done(report):
    spared = {"would_stop": "budget_exceeded", "would_save_tokens": 40, "would_save_usd": 0.1}
    found = report(
        *[line("a", 100, cost_usd=1.0, **spared)] * 3,
        line("b", 1, would_wait="lock", would_stop="cycle", would_save_tokens=1),
    )
    assert found.observed == [
        Observed("a", "stop", "budget_exceeded", 3, 120, 0.3, False),
        Observed("b", "stop", "cycle", 1, 1, None, True),
        Observed("b", "wait", "lock", 1, 0, 0, False),
    ]


def test_overlapping_files_count_each_line_once(tmp_path):
    lines = random_forest(0)
    early = append(tmp_path / "early", *lines[:300])
    late = tmp_path / "late"
    late.write_bytes(gzip.compress(encoded(*lines[200:]).replace(b", ", b",")))
    merged = report_on(early, late, early)
    assert merged.rows == report_on(append(tmp_path / "whole", *lines)).rows
    assert merged.duplicates == 400


def test_equal_lines_without_ids_count_as_often_as_in_the_file_with_most(tmp_path):
    twin = line("a", 1, run="")
    files = [append(tmp_path / str(copies), *[twin] * copies) for copies in (2, 3, 1)]
    assert report_on(*files).total.runs == 3
