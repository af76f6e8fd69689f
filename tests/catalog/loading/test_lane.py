import random

import pytest

from skilld.catalog.loading import lanes
from skilld.catalog.loading.lane import MAX_NEW_LINES, Lane
from skilld.catalog.loading.lanes import Lanes, Seat
from skilld.model import TIERS

PLATFORM = "tier: platform\ntransports: [Discord]"


@pytest.mark.parametrize(
    ("frontmatter", "setting", "expected"),
    [
        ("", {}, ("line", "listed")),
        ("tier: meta", {}, ("body", "meta")),
        (PLATFORM, {"transport": "DISCORD"}, ("body", "transport")),
        (PLATFORM, {"transport": "cli"}, ("hidden", "other_transport")),
        (PLATFORM, {}, ("hidden", "other_transport")),
        ("tier: platform", {"transport": "cli"}, ("line", "listed")),
        ("tier: engineering", {"tools": ["Bash"]}, ("body", "tools")),
        ("tier: engineering", {"tools": ["READ_FILE"]}, ("body", "tools")),
        ("tier: engineering", {"tools": ["web_search"]}, ("hidden", "no_tools")),
        ("tier: creative", {"prompt": "it does work"}, ("hidden", "explicit_only")),
        ("tier: meta\ndisable-model-invocation: true", {}, ("hidden", "manual_only")),
        ("depends_on: [bash]", {"tools": ["terminal"]}, ("line", "listed")),
        ("depends_on: [bash]", {"tools": []}, ("hidden", "missing_tool")),
        ("depends_on: [bash]", {}, ("line", "listed")),
        ("depends_on: [nobody-knows]", {"tools": []}, ("line", "listed")),
        ("tier: meta\ndepends_on: [it]", {}, ("line", "cycle")),
    ],
)
def test_each_tier_loads_by_its_rule(chat, frontmatter, setting, expected):
    chat.skill("it", frontmatter)
    assert chat.plan(**setting) == {"it": expected}


def test_bodies_load_by_priority_until_the_tier_is_full_and_the_rest_are_lines(chat):
    for name, priority, tokens in (("a", 10, 1000), ("b", 90, 3000), ("c", 50, 1001), ("d", 5, 1)):
        chat.skill(name, f"tier: engineering\npriority: {priority}", tokens)
    assert chat.plan(tools=["bash"])["c"] == ("line", "tier_budget")
    assert chat.names("body") == ["b", "a"]


def test_a_loaded_body_is_not_pushed_out_by_a_more_urgent_newcomer(chat):
    chat.skill("old", "tier: engineering\npriority: 1", 3000)
    chat.plan(tools=["bash"])
    chat.skill("new", "tier: engineering\npriority: 99", 3000)
    chat.plan()
    assert (chat.names("body"), chat.names("line")) == (["old"], ["new"])


def test_incident_sixteen_long_meta_skills_add_at_most_4000_tokens(chat):
    for number in range(16):
        chat.skill(f"kc-{number:02}", "tier: meta", 2700)
    chat.skill("helper", tokens=1300)
    chat.skill("leaning", "tier: meta\ndepends_on: [helper]", 1)
    chat.skill("pulling", "tier: engineering\ndepends_on: [kc-15]")
    chat.skill("short", "tier: meta", 1300)
    for _ in range(2):
        chat.plan(tools=["bash"])
        assert (chat.names("body"), chat.names("hidden")) == (["kc-00", "short"], [])
    chat.activate("kc-07")
    assert chat.plan()["kc-07"] == ("body", "activated")
    assert chat.latest.warnings == []

    chat.configure('skills."kc-1*".tier = "meta"')
    chat.lane = None
    chat.plan()
    assert chat.names("body") == ["kc-00", *(f"kc-1{n}" for n in range(6)), "short"]


def test_meta_over_the_operators_budget_warns_with_its_members_and_still_loads(chat):
    chat.configure("max_loaded_tokens_per_tier.meta = 2000")
    chat.skill("a", "tier: meta", 1500)
    chat.skill("b", "tier: meta", 600)
    chat.plan()
    assert chat.names("body") == ["a", "b"]
    (warning,) = chat.latest.warnings
    assert all(part in warning for part in ("2,100", "2,000", "a (1,500), b (600)"))


def test_dependencies_load_once_and_ahead_of_their_dependant(chat):
    chat.skill("app", "tier: meta\ndepends_on: [right, left]")
    chat.skill("left", "depends_on: [root]")
    chat.skill("right", "tier: creative\ndepends_on: [root]")
    chat.skill("root")
    assert chat.plan()["root"] == ("body", "dependency")
    assert chat.names("body") == ["root", "right", "left", "app"]


def test_a_chain_of_dependencies_may_be_deeper_than_the_stack(chat):
    for number in range(1100):
        chat.skill(f"s{number}", f"depends_on: [s{number + 1}]")
    chat.plan("/s0")
    assert chat.names("body") == [f"s{number}" for number in reversed(range(1100))]


@pytest.mark.parametrize(
    ("prompt", "rest", "bodies"),
    [
        ("/sketch a cat\non a mat", "a cat\non a mat", ["sketch"]),
        ("  /sketch", "", ["sketch"]),
        ("/sketchy plan", "/sketchy plan", []),
        ("/usr/bin is full", "/usr/bin is full", []),
        ("see /sketch", "see /sketch", []),
    ],
)
def test_a_leading_slash_activates_the_skill_and_leaves_the_rest(chat, prompt, rest, bodies):
    chat.skill("sketch", "tier: creative\ndisable-model-invocation: true")
    chat.plan(prompt)
    assert (chat.latest.prompt, chat.names("body")) == (rest, bodies)


@pytest.mark.parametrize(
    ("frontmatter", "config", "load"),
    [("", "", "line"), ("tier: domain", "", "body"), ("", "[loading]\nmatch = true", "body")],
)
def test_a_strong_match_loads_a_body_only_where_that_was_asked_for(chat, frontmatter, config, load):
    chat.configure(config)
    chat.skill("invoices", frontmatter, description="Chase late invoices.")
    assert chat.plan("Please chase that invoice")["invoices"][0] == load


def fill(chat, count=40):
    for number in range(count):
        chat.skill(f"chore-{number}")


def test_an_index_keeps_its_most_urgent_lines_and_a_match_brings_another_back(chat):
    chat.configure("[loading]\nmax_index_tokens = 100")
    fill(chat)
    chat.skill("x-urgent", "priority: 90")
    chat.skill("zebra", description="Counts stripes.")
    assert chat.plan()["zebra"] == ("hidden", "index_budget")
    assert sum(entry.estimated_tokens for entry in chat.latest.skills) <= 100
    before = chat.names("line")
    assert before[0] == "x-urgent"
    assert chat.plan("How many stripes?")["zebra"] == ("line", "match")
    chat.plan("Thanks.")
    assert chat.names("line") == [*before, "zebra"]


def test_an_index_that_just_fits_is_not_cut(chat):
    fill(chat)
    chat.plan()
    tokens = sum(entry.estimated_tokens for entry in chat.latest.skills)
    chat.configure(f"[loading]\nmax_index_tokens = {tokens}")
    chat.lane = None
    chat.plan()
    assert chat.names("hidden") == []


def test_a_few_new_skills_get_lines_in_a_full_index_and_push_none_out(chat):
    chat.configure("[loading]\nmax_index_tokens = 100")
    fill(chat)
    chat.plan()
    before = chat.names("line")
    for number in range(30):
        chat.skill(f"added-{number}", "priority: 99")
    chat.plan()
    assert chat.names("line")[: len(before)] == before
    assert len(chat.names("line")) == len(before) + MAX_NEW_LINES


@pytest.mark.parametrize("seed", range(10))
def test_loading_only_appends_and_stays_within_its_budgets(chat, seed):
    dice = random.Random(seed)
    chat.configure(
        "max_loaded_tokens_per_tier = {engineering = 150, domain = 150}\n"
        "loading = {max_index_tokens = 60, max_activated_tokens = 300}"
    )
    names, bodies = [], []
    for step in range(25):
        # A meta skill's dependencies load whatever the budgets say.
        tier = dice.choice(TIERS)
        needs = dice.sample(names, 1) if names and tier != "meta" and dice.random() < 0.3 else []
        names.append(f"s{step}")
        frontmatter = f"tier: {tier}\npriority: {dice.randrange(100)}\ndepends_on: {needs}"
        chat.skill(names[-1], frontmatter, dice.randrange(1, 90), description=f"topic{step}")
        prompt = dice.choice([f"/{dice.choice(names)}", f"s{step} topic{step}", "hello"])
        assert sorted(chat.plan(prompt, tools=dice.choice([[], ["bash"]]))) == sorted(names)
        assert chat.names("body")[: len(bodies)] == bodies
        bodies = chat.names("body")
        loaded = [entry for entry in chat.latest.skills if entry.load == "body"]
        for tier in ("engineering", "domain"):
            assert sum(e.estimated_tokens for e in loaded if e.tier == tier) <= 150
        assert sum(e.estimated_tokens for e in loaded if not e.always) <= 300
        chat.activate(dice.choice(names))
    assert len(bodies) > 3


def test_lanes_are_forgotten_when_idle_or_too_many(chat, monkeypatch):
    chat.skill("a")
    chat.plan()
    table = Lanes()
    monkeypatch.setattr(lanes, "MAX_LANES", 3)
    for second, name in enumerate("abcad"):
        table.keep(name, Seat(Lane(chat.lane.snapshot), "default", None, None, second))
    assert [name for name in "abcd" if table.find(name, 5)] == ["a", "c", "d"]
    assert [name for name in "abcd" if table.find(name, lanes.IDLE_SECONDS + 3.5)] == ["d"]
    monkeypatch.setattr(lanes, "MAX_SKILLS_IN_LANES", 0)
    table.keep("e", Seat(chat.lane, "default", None, None, 6))
    assert [name for name in "de" if table.find(name, 6)] == ["e"]
