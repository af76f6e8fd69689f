import codecs
import json
from typing import Annotated

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skilld.config import BudgetSection, CapSection, Config, Section
from skilld.config.faults import faults
from skilld.config.file import MAX_CONFIG_BYTES, load_config, parse_config
from skilld.errors import UsageError

CLEAN = 'slots = 2\n[skills."café-*"]\nbudget = { max_tokens = 8000 }\n'


def parse(text):
    return parse_config(text if isinstance(text, bytes) else text.encode(), "skilld.toml")


def refusal(text):
    with pytest.raises(UsageError) as caught:
        parse(text)
    return str(caught.value)


def test_no_configuration_is_needed_but_a_named_one_must_exist(tmp_path):
    assert load_config() == Config()
    with pytest.raises(UsageError, match=r"absent\.toml: No such file"):
        load_config(str(tmp_path / "absent.toml"))


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_resaved_file_reads_like_the_clean_one(data):
    config = parse(data)
    assert (config.slots, config.skills["café-*"].budget.max_tokens) == (2, 8000)


def test_bytes_that_cannot_be_read_are_let_pass_only_in_comments():
    assert parse("slots = 2 # café".encode("cp1252")).slots == 2
    assert refusal(CLEAN.encode("cp1252")).startswith("skilld.toml:2: the file is not valid UTF-8")
    assert "UTF-16 with no byte order mark" in refusal(CLEAN.encode("utf-16-le"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slot = 2", "unknown key slot; did you mean slots?"),
        ("[skill.a]", "unknown key skill; did you mean skills?"),
        ('[skills."a-*"]\nprio = 3', 'unknown key skills."a-*".prio; did you mean priority?'),
        ("[skills.a]\nmax_tokens = 3", "skills.a.max_tokens; did you mean budget.max_tokens?"),
        ("[tiers.meta]\nslots = 3", "tiers.meta.slots; it belongs at the top of the file"),
        ("[tiers.creativ]", "unknown key tiers.creativ; did you mean creative?"),
        ("[prices.gpt-4.1]\ninput = 2\noutput = 8", 'needs quotes, as in [prices."gpt-4.1"]'),
        ("[tiers.meta]\nzzz = 1", "the keys here are priority, budget"),
        ('slots = "two"', "slots is not a whole number like 5000"),
        ('slots = "0k"', "slots must be a whole number from 1 to 1,000,000,000"),
        ('[skills.a.budget]\nmax_cost_usd = "$1,500"', "max_cost_usd could be thousands or a"),
        ('[ledger]\nretention_days = "6m"', "retention_days must be a whole number"),
        ("slots = true", "not true or false"),
        ("slots = 0", "slots must be a whole number from 1 to"),
        ("lease_seconds = nan", "lease_seconds must be a number from 0.001"),
        ("[skills.a.budget]\nmax_tokens = 8.000", "not a number with a decimal point"),
        ('mode = "Observe"', 'did you mean "observe"?'),
        ('[skills.a]\nwrites_to = "x/"', 'skills.a.writes_to must be a list, as in ["a", "b"]'),
        ("[skills.a]\nwrites_to = ['x', 1]", "skills.a.writes_to[2] must be text"),
        ("[skills.a]\nbudget = 500", "skills.a.budget must be a table of max_tokens"),
        ("[caps]", "caps must be a list of tables, each headed [[caps]]"),
        ("[[caps]]\nname = 'a'\nmax_tokens = 1", "caps[1].per is missing"),
        ("[[caps]]\nname = 'a'\nper = 'day'", "caps[1]: a cap needs max_cost_usd"),
    ],
)
def test_a_wrong_key_or_type_is_refused_with_file_key_and_the_nearest_name(text, message):
    assert refusal(text).startswith("skilld.toml: ")
    assert message in refusal(text)


def test_amounts_and_periods_are_read_as_people_write_them():
    config = parse("""
        lease_seconds = "10m"
        lock_root = "5k"
        max_loaded_tokens_per_tier.meta = "4k"
        skills.a.budget = { max_cost_usd = "$0.50", max_tokens = "1.5M" }
        caps = [{ name = "daily", per = "daily", max_cost_usd = "$5", max_tokens = "5k" }]
    """)
    assert (config.lease_seconds, config.lock_root) == (600, "5k")
    assert config.max_loaded_tokens_per_tier == {"meta": 4000}
    assert config.skills["a"].budget == BudgetSection(max_cost_usd=0.5, max_tokens=1_500_000)
    assert config.caps == (CapSection(name="daily", per="day", max_cost_usd=5, max_tokens=5000),)


def test_several_faults_are_told_at_once():
    assert len(refusal("slot = 1\nmode = 2\n[tiers.meta]\npriority = 500").splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("mode = \u201cobserve\u201d", "curly quotes"),
        ("mode =\xa0'observe'", "no-break"),
        ("mode = observe", "put text in quotes"),
        ("mode: observe", "not a colon"),
        ("max_depth = 8,000", "plain number"),
        ("max_depth = 8k", "plain number"),
        ("loading.match = True", "lower case"),
        ("[skills.blog-*]", "name in quotes"),
        ('lock_root = "C:\\Users"', "single quotes"),
        ("slots = 3", "given twice"),
        ("lock_root = [", "not TOML"),
    ],
)
def test_a_retyped_line_is_explained(line, advice):
    message = refusal(f"slots = 2\n{line}\n")
    assert message.startswith("skilld.toml:2: ")
    assert advice in message


@pytest.mark.parametrize(
    "line", ['mode = "{}"', 'slots = "{}"', "url = {}", 'ulr = "{}', 'a = "{}"']
)
def test_no_value_is_echoed(line):
    assert "hunter2" not in refusal(line.format("redis://user:hunter2@cache/0"))


def test_a_new_setting_is_explained_from_its_type_alone():
    class Store(Section, frozen=True):
        url: Annotated[str, msgspec.Meta(pattern="^redis")]

    class Settings(Section, frozen=True):
        store: Store | None = None

    assert faults({"store": {"url": "x:hunter2", "urll": 1}}, Settings) == [
        "store.url must be text that matches ^redis",
        "unknown key store.urll; did you mean url?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (MAX_CONFIG_BYTES + 1), "over the limit"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a" + ".a" * 100_000 + " = 1", "more than 32 parts"),
        ("slots = " + "9" * 5000, "too many digits"),
    ],
    ids=["size", "nesting", "key", "number"],
)
def test_input_past_a_limit_is_refused(text, message):
    assert message in refusal(text)


words = st.sampled_from(
    [*Config.__struct_fields__, "budget", "priority", "max_tokens", "meta", "cron", "name", "per"]
)
scalars = st.one_of(
    st.sampled_from(["true", "nan", "-inf", "0.5", "2026-01-01", "07:00:00", "9" * 400]),
    st.integers(-1, 101).map(str),
    words.map(json.dumps),
)
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]"),
        st.dictionaries(words, inner, max_size=3).map(
            lambda table: "{" + ", ".join(map(" = ".join, table.items())) + "}"
        ),
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(words, values)
def test_any_setting_is_accepted_or_refused_by_its_key(key, value):
    try:
        outcome = repr(parse(f"{key} = {value}"))
    except UsageError as error:
        outcome = str(error)
    assert key in outcome


@given(st.binary(), st.integers(0, len(CLEAN)))
def test_any_damage_gives_a_configuration_or_a_message(junk, position):
    try:
        outcome = repr(parse(CLEAN.encode()[:position] + junk + CLEAN.encode()[position:]))
    except UsageError as error:
        outcome = str(error)
    assert outcome.startswith(("Config(", "skilld.toml:"))


def test_a_cap_s_project_may_be_under_the_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    text = b'caps = [{name = "a", per = "5H", project = ["~/blog/", "site"], max_tokens = 1}]'
    (cap,) = parse_config(text, "skilld.toml").caps
    assert (cap.per, cap.project) == ("5h", ("/home/me/blog", "site"))
