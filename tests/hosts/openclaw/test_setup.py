"""`attach` and `detach`, on `openclaw.json` as people save it."""

import json5
import pytest

from skilld.cli.main import main
from skilld.errors import SkilldError, UsageError
from skilld.hosts import HOSTS
from skilld.hosts.install.setup import Request
from tests.support.daemon import write_skill

SETUP = HOSTS["openclaw"].setup
ENTRY = {"enabled": True, "hooks": {"allowConversationAccess": True}}
COMMENTED = """\
// Mine. { plugins: {} }
{
  /* the 'gateway' */
  gateway: { url: 'http://127.0.0.1/*x*/', port: 0x49F5, note: "a \\" }" }, // é
  plugins: { // Few of them.
    allow: [
      'telegram', // For the family.
    ],
    entries: {
      telegram: { enabled: true },
    },
  },
}
"""
FORMS = {
    "commented": COMMENTED,
    "windows": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "tabs": COMMENTED.replace("  ", "\t").rstrip(),
    "one line": '{"plugins":{"allow":["a"],"entries":{"a":{}}},"b":1}',
    "no plugins": "{\n  a: 1 // No comma.\n}\n",
    "commas first": "{ a: 1\n, plugins: { allow: [ 'a'\n, 'b' ] }\n}",
    "comments alone": "{ plugins: { // None.\n  entries: { /* None. */ }, allow: [] } }",
    "long comment": "{ /* One,\n  two. */\n  a: 1 }",
    "repeated key": "{ plugins: { a: 1 }, 'plugins': { allow: ['a'] } }",
    "escaped key": r"{ plu\u0067ins: { 'allo\u0077': ['a'] } }",
    "include elsewhere": "{ agents: { $include: './other.json5' } }",
    "empty object": "{}",
    "empty file": "",
}


def conditions():
    return [each.condition for each in SETUP.inspect()]


def read(content):
    return json5.loads(content.decode("utf-8-sig") or "{}")


@pytest.fixture
def file(home):
    (home / "other.json5").write_text("{ entries: {} }")
    return home / "openclaw.json"


@pytest.mark.parametrize("form", FORMS)
def test_attach_only_inserts_and_detach_gives_the_same_bytes(file, form):
    before = FORMS[form].encode()
    file.write_bytes(before)
    SETUP.attach(Request())

    after, wanted = file.read_bytes(), read(before)
    plugins = wanted.setdefault("plugins", {})
    plugins.setdefault("entries", {})["skilld"] = ENTRY
    if plugins.get("allow"):
        plugins["allow"].insert(0, "skilld")
    assert read(after) == wanted
    rest = iter(after)
    assert all(byte in rest for byte in before)
    assert b"\r" not in before or after.count(b"\r\n") == after.count(b"\n")
    assert SETUP.attach(Request()) == ["openclaw: already attached"]
    assert conditions() == ["current"]

    SETUP.detach(Request())
    assert file.read_bytes() == before
    assert sorted(path.name for path in file.parent.iterdir()) == [file.name, "other.json5"]


@pytest.mark.parametrize("form", [form for form in FORMS if form != "empty file"])
def test_detach_keeps_what_the_user_has_changed_since(file, form):
    file.write_bytes(FORMS[form].encode())
    SETUP.attach(Request())
    file.write_bytes(file.read_bytes() + b"// Later.")
    SETUP.detach(Request())
    assert file.read_bytes() == FORMS[form].encode() + b"// Later."


def test_detach_never_empties_the_list_since_that_would_allow_every_plugin(file):
    file.write_text("{ plugins: { allow: ['skilld'] } }")
    SETUP.attach(Request())
    SETUP.detach(Request())
    assert read(file.read_bytes()) == {"plugins": {"allow": ["skilld"]}}


@pytest.mark.parametrize(
    "text", ["{ plugins: { $include: 'other.json5' } }", "{ $include: 'all' }"]
)
def test_included_plugins_are_refused_with_the_lines_to_add_which_then_do(file, text):
    file.write_text(text)
    file.with_name("all").write_text("{ plugins: { $include: ['other.json5'] } }")
    with pytest.raises(UsageError, match="Add these lines") as refusal:
        SETUP.attach(Request())
    assert conditions() == ["not attached"]

    lines = str(refusal.value).partition("\n")[2]
    file.with_name("other.json5").write_text(f"{{\n{lines}\n}}")
    SETUP.attach(Request())
    assert conditions() == ["current"]
    SETUP.detach(Request())
    assert (file.read_text(), conditions()) == (text, ["not attached"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{\n a: 1\n b: 2 }", "line 3"),
        (b"[]", "one JSON5 object"),
        (b"{ plugins: ['a'] }", "Add these lines"),
        (b"{ plugins: { allow: 'a', entries: { skilld: 1 } } }", "Add these lines"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"{ $include: 'openclaw.json' }", "circle"),
        (b"{ $include: 'absent' }", "absent"),
    ],
)
def test_a_file_that_cannot_be_edited_is_left_alone_and_the_cause_named(file, content, cause):
    file.write_bytes(content)
    with pytest.raises(SkilldError, match=cause):
        SETUP.attach(Request())
    assert (file.read_bytes(), conditions()) == (content, ["not attached"])


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ("enabled: false", "`plugins.enabled` is false"),
        ("deny: ['skilld']", "`plugins.deny` names"),
        ("allow: ['other']", "skilld attach openclaw"),
        ("entries: { skilld: { enabled: false } }", "skilld attach openclaw"),
    ],
)
def test_doctor_is_told_of_a_setting_that_switches_the_plugin_off(file, setting, remedy):
    SETUP.attach(Request())
    file.write_text(f"{{ plugins: {{ {setting} }} }}")
    (found,) = SETUP.inspect()
    assert (found.condition, remedy in found.obstacle) == ("disabled", True)
    SETUP.attach(Request())
    assert conditions() == ["current" if "attach" in remedy else "disabled"]


def test_setup_attaches_it_shows_no_key_and_claims_no_text_in_the_prompt(
    machine, monkeypatch, capsys
):
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    home = machine.home / ".openclaw"
    write_skill(home / "skills", "poems", "tier: creative")
    write_skill(home / "skills", "manners", "tier: meta")
    (home / "openclaw.json").write_text("{ apiKey: 'made-up' }")
    assert main(["setup", "--yes"]) == 0

    told = capsys.readouterr().out
    assert "main: Manifests hide 1 skill (poems)" in told
    assert [word for word in ("made-up", "manners") if word in told] == []
    assert conditions() == ["current"]
