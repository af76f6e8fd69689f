import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.history.transcripts import START, iso
from tests.support.ledger_lines import append, encoded, line

CAP = 'timezone = "UTC"\n[[caps]]\nname = "cron"\norigin = "cron"\nper = "day"\nmax_cost_usd = 5\n'


@pytest.fixture
def replay(box, skilld):
    def run(policy, *lines, flags=("--json",)):
        (box.state / "accounting.jsonl").write_bytes(encoded(*lines))
        (box.folder / "new.toml").write_text(policy)
        return skilld("replay", "--config", box.folder / "new.toml", *flags)

    return run


def budget(skill, **limits):
    return f"[skills.{skill}.budget]\n" + "".join(f"{k} = {v}\n" for k, v in limits.items())


def saved(result, counter="tokens"):
    return {each["skill"]: each["saved"][counter] for each in result["stopped"]}


def test_a_budget_saves_what_came_after_the_call_that_crossed_it(replay):
    runaway = line("a", 10_000, model_calls=10, cost_usd=1, run="runaway")
    result = replay(budget("a", max_tokens=2500), runaway, line("a", 2500, model_calls=5))
    assert [each["run"] for each in result["stopped"]] == ["runaway"]
    assert (result["saved"]["tokens"], result["saved"]["cost_usd"]) == (7000, 0.7)


def test_the_text_names_good_runs_and_what_history_cannot_tell(replay):
    lines = [
        line("a", 9000, run="good-one", estimated=True),
        line("a", 9000, run="bad-one", outcome="error", unpriced_calls=2),
    ]
    text = " ".join(replay(budget("a", max_tokens=10), *lines, flags=()).split())
    assert "stopped 2 runs, 1 of which ended well" in text
    assert "good-one" in text
    assert "bad-one" not in text
    assert "1 run with estimated" in text
    assert "2 calls to unknown models" in text


def test_call_limits_are_exact(replay):
    policy = budget("a", max_tool_calls=3) + budget("b", max_model_calls=100)
    lines = [line("a", tool_calls=3), line("a", tool_calls=8), line("b", model_calls=811)]
    result = replay(policy, *lines)
    assert (result["saved"]["tool_calls"], result["saved"]["model_calls"]) == (5, 711)
    assert len(result["stopped"]) == 2


def test_a_child_draws_on_its_caller_and_a_follower_does_not(replay):
    lines = [
        line("child", 1000, model_calls=10, parent="caller"),
        line("a", 100, model_calls=1, run="caller"),
        line("follower", 1000, model_calls=10, parent="first", follows=True, sponsor=""),
        line("a", 100, model_calls=1, run="first"),
    ]
    assert saved(replay(budget("a", max_tokens=450), *lines)) == {"a": 0, "child": 600}


def test_a_wall_limit_counts_parallel_children_once_and_followers_not_at_all(replay):
    lines = [line("c", 10, parent="a", lane=f"own {n}", wall_ms=8000) for n in range(3)]
    lines.append(line("next", 10, parent="a", follows=True, sponsor="", wall_ms=60_000))
    lines.append(line("a", 10, run="a", wall_ms=10_000))
    assert not replay(budget("a", max_wall_seconds=10), *lines)["stopped"]
    stopped = replay(budget("a", max_wall_seconds=9.9), *lines)["stopped"]
    assert {each["budget_field"] for each in stopped} == {"wall_ms"}


def test_a_daily_cap_turns_work_away_until_its_window_ends(replay):
    def job(day, number):
        t = iso(START + day * 86_400 + number * 60)
        return line("job", t=t, origin="cron", model_calls=1, cost_usd=0.4)

    jobs = [job(day, number) for number in range(48) for day in (1, 0)]
    result = replay(CAP, *jobs, line("chat", t=iso(START + 3600), cost_usd=9, model_calls=1))
    assert result["saved"]["cost_usd"] == 2 * 35 * 4 / 10
    assert {(each["skill"], each["reason"]) for each in result["stopped"]} == {
        ("job", "cap_exceeded")
    }


def call(name, minute, usd=1, **fields):
    return line(None, run=name, t=iso(START + minute * 60), model_calls=1, cost_usd=usd, **fields)


def refused(result):
    return {each["run"] for each in result["stopped"] if each["saved"]["model_calls"]}


@pytest.mark.parametrize("field", ["host", "job", "conversation", "project", "provider", "model"])
def test_a_cap_knows_whose_work_a_run_was(replay, field):
    rule = f'each = "{field}"' if field == "conversation" else f'{field} = "/a"'
    policy = f'[[caps]]\nname = "c"\nper = "5h"\nmax_cost_usd = 1\n{rule}\n'
    lines = [call(f"{who}{at}", at, **{field: who}) for who in ("/a", "/b") for at in (0, 200, 400)]
    del lines[4]
    assert refused(replay(policy, *lines)) == {"/a200"}


def test_a_cap_on_a_model_counts_only_its_part_of_a_run(replay):
    models = {name: {"input_tokens": 10, "cost_nano_usd": 10**9} for name in "ab"}
    both = {"input_tokens": 20, "model": "a", "models": models}
    policy = '[[caps]]\nname = "c"\nper = "month"\nmodel = "b"\nmax_cost_usd = 1.5\n'
    lines = [call("both", 0, 2, **both), call("fits", 1, model="b"), call("over", 2, model="b")]
    assert refused(replay(policy, *lines)) == {"over"}


def test_the_rules_for_jobs_and_for_a_profiles_skills_apply(replay):
    policy = (
        '[jobs.slow]\noverlap = "skip"\n[jobs.failing]\npause_after_failures = 2\n'
        '[jobs.dear]\non_budget = "hold"\nbudget = { max_model_calls = 1 }\n'
        "[profiles.ops.skills.a.budget]\nmax_model_calls = 0\n"
    )
    lines = [call(f"slow{at}", at, job="slow", wall_ms=90_000) for at in range(3)]
    lines += [call(f"failing{at}", at, job="failing", outcome="error") for at in range(3)]
    lines += [call("dear", 0, job="dear"), call("called", 0, parent="dear")]
    lines += [line("a", run=name, profile=name, model_calls=1) for name in ("ops", "other")]
    assert refused(replay(policy, *lines)) == {"slow1", "failing2", "called", "ops"}


def test_manifests_tiers_and_origins_all_apply_even_in_observe_mode(box, replay):
    box.skill("written", "budget: {max_tokens: 0}")
    policy = (
        'mode = "observe"\n[tiers.creative.budget]\nmax_tokens = 0\n'
        "[origins.background.budget]\nmax_tokens = 0\n"
    )
    lines = [line("written", 5), line("gone", 5, tier="creative"), line("free", 5)]
    lines.append(line(None, 5, origin="background"))
    result = replay(policy, *lines, flags=("--json", "--skills", box.library))
    assert set(saved(result)) == {"written", "gone", None}


def test_a_chain_of_any_depth_is_replayed(replay):
    chain = [line(None, 1, run=f"r{n}", parent=f"r{n - 1}", follows=n % 2 == 0) for n in range(400)]
    assert replay("", *chain)["spent"]["tokens"] == 400


def test_absurd_and_circular_lines_are_replayed_and_the_ledger_is_untouched(box, skilld):
    lines = [line("a", run="x", parent="y"), line("b", run="y", parent="x")]
    lines.append(line("c", 10**18, model_calls=10**18, wall_ms=10**18, t="0001-01-01T00:00:00Z"))
    path = append(box.state / "accounting.jsonl", *lines)
    box.config.write_text(CAP + budget("c", max_tokens=5))
    assert set(saved(skilld("replay", "--json"))) == {"c"}
    assert path.read_bytes() == encoded(*lines)


run_shapes = st.fixed_dictionaries(
    {
        "parent": st.integers(-1, 5),
        "tokens": st.integers(0, 50),
        "tool_calls": st.integers(0, 3),
        "model_calls": st.integers(1, 3),
        "wall_ms": st.sampled_from([0, 5, 10**6]),
        "lane": st.sampled_from([None, "one", "two"]),
        "follows": st.booleans(),
        "detached": st.booleans(),
    }
)


@settings(max_examples=40)
@given(shapes=st.lists(run_shapes, min_size=1, max_size=7))
def test_no_limit_saves_nothing_and_a_limit_of_nothing_saves_all(replay, shapes):
    lines = [
        line(f"s{n}", run=f"r{n}", **shape | {"parent": f"r{min(shape['parent'], n - 1)}"})
        for n, shape in enumerate(shapes)
    ]
    assert not replay(CAP + budget('"*"', max_tokens=10**6), *lines)["stopped"]
    result = replay(budget('"*"', max_tokens=0, max_tool_calls=0), *lines)
    assert result["saved"] == result["spent"]
