import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from skilld.cli.live import columns
from skilld.cli.live.snapshot import Snapshot, matcher
from skilld.protocol.status import RunStatus
from skilld.tables import Grid, as_text


def status(run, parent=None, **fields):
    zeros = ("tokens", "tool_calls", "model_calls", "wall_ms", "wait_ms", "age_ms", "preemptions")
    defaults = {
        **dict.fromkeys(zeros, 0),
        "skill": run,
        "profile": "default",
        "state": "running",
        "origin": "interactive",
        "priority": 50,
        "effective_priority": 50,
        "tier": None,
        "cost_usd": None,
        "limits": {},
        "used": {},
        "holds": (),
        "wants": (),
        "lane": run,
    }
    return RunStatus(run=run, parent=parent, **{**defaults, **fields})


def drawn(entries):
    return [entry.branch + entry.status.run for entry in entries]


def test_the_tree_keeps_orphans_and_the_ancestors_of_a_match():
    family = {"a": None, "b": "a", "orphan": "ended", "c": "a", "d": "b"}
    snapshot = Snapshot(status(*pair) for pair in family.items())
    assert drawn(snapshot.tree()) == ["a", "├ b", "│ └ d", "└ c", "orphan"]
    assert drawn(snapshot.tree(lambda entry: entry.status.run == "d")) == ["a", "└ b", "  └ d"]
    assert [snapshot.descendants(run) for run in "abd"] == [3, 1, 0]


def test_a_lock_counts_each_waiter_that_it_overlaps_once():
    wants = {"w1": ("/a/x", "/a/y"), "w2": ("/",), "w3": ("/ab",)}
    waiters = [status(run, wants=paths, reason="lock") for run, paths in wants.items()]
    (lock,) = Snapshot([status("holder", holds=("/a",)), *waiters]).locks()
    assert (lock.path, lock.waiters) == ("/a", 2)


def test_the_token_rate_evens_out_lumps_and_fades_when_they_stop():
    snapshot = None
    for second in range(1, 600):
        tokens = min(second, 300) // 5 * 500
        snapshot = Snapshot([status("a", tokens=tokens, age_ms=second * 1000)], snapshot)
        if second == 300:
            assert snapshot.entries["a"].tokens_per_second == pytest.approx(100, rel=0.1)
    assert snapshot.entries["a"].tokens_per_second < 0.5


def test_a_filter_needs_every_word_and_none_of_the_negated():
    rows = ["Blog cron", "blog interactive", "news cron"]
    assert list(filter(matcher("CRON blog"), rows)) == ["Blog cron"]
    assert list(filter(matcher("blog !cron !"), rows)) == ["blog interactive"]


@given(st.text(min_size=1, max_size=200), st.integers(76, 200))
def test_any_name_gives_a_printable_row_that_fits(name, width):
    (entry,) = Snapshot([status("9a-42", skill=name, profile=name, cost_usd=1.5)]).tree()
    grid = Grid(columns.RUNS)
    grid.fit([entry], width)
    text = as_text(grid.line(entry))
    assert text.isprintable()
    assert cell_len(text) <= width
    assert text.endswith("$1.50")
