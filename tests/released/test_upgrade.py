"""Today's `attach` and `detach`, on what the release's `attach` left in a host's home."""

import pytest

from tests.hosts.claude_code.scripts import load
from tests.hosts.hermes.scripts import runs
from tests.released.checks import assert_all_was_governed
from tests.support.daemon import write_skill
from tests.support.model_server import say, steps, text_of
from tests.support.released import as_released

pytestmark = pytest.mark.integration

USERS_FILES = {
    ".hermes/config.yaml": "# Mine.\nplugins:\n  enabled:\n    - other\n",
    ".hermes/profiles/ops/config.yaml": "model: mock\n",
    ".claude/settings.json": '{\n  "model": "opus"\n}\n',
}
EACH_HOST = pytest.mark.parametrize(
    ("host", "flags"), [("hermes", []), ("claude-code", ["--tiers"])], ids=["hermes", "claude-code"]
)


@pytest.fixture
def home(sandbox):
    for name, text in USERS_FILES.items():
        (sandbox.home / name).parent.mkdir(parents=True, exist_ok=True)
        (sandbox.home / name).write_text(text)
    write_skill(sandbox.home / ".claude/skills", "sketch", "tier: creative")
    return sandbox.home


def files_after(sandbox, *words):
    done = sandbox.cli(*words)
    assert done.returncode == 0, done.stderr
    return {path: path.read_bytes() for path in sandbox.home.rglob("*") if path.is_file()}


@EACH_HOST
def test_detach_removes_a_released_install_whole(sandbox, home, host, flags):
    before = files_after(sandbox, "--version")
    with as_released():
        assert files_after(sandbox, "attach", host, *flags) != before
    assert files_after(sandbox, "detach", host) == before


@EACH_HOST
def test_an_upgraded_install_is_the_same_as_a_new_one(sandbox, home, host, flags):
    before = files_after(sandbox, "--version")
    new = files_after(sandbox, "attach", host, *flags)
    files_after(sandbox, "detach", host)
    with as_released():
        files_after(sandbox, "attach", host, *flags)
    assert files_after(sandbox, "attach", host) == new
    assert files_after(sandbox, "detach", host) == before


def test_a_hermes_conversation_keeps_its_cached_prefix_through_an_upgrade(hermes, sandbox, model):
    git = hermes.skill("git", "tier: engineering", body="Old body.")
    sandbox.serve(discover=True, metrics=True)
    hermes.run("chat", "-Q", "-q", "Hello.")
    hermes.attach()
    git.write_text(git.read_text().replace("Old", "New"))
    hermes.run("chat", "-Q", "-q", "Thanks.", "--continue")

    first, second = ([text_of(m["content"]) for m in call.messages] for call in model.calls)
    assert "Old body." in first[0]
    assert second[: len(first)] == first
    assert runs(sandbox) == [(None, "ok")] * 2
    assert_all_was_governed(sandbox, model)


def test_a_claude_code_conversation_is_counted_once_through_an_upgrade(claude, sandbox, model):
    claude.skill("notes")
    sandbox.serve(discover=True, metrics=True)
    model.script = steps(say("Hello."), load("notes"), say("Noted."))
    claude.ask("Hello.")
    claude.attach()

    assert claude.ask("Go on.", "--continue")["result"] == "Noted."
    assert runs(sandbox) == [(None, "ok"), ("notes", "ok"), (None, "ok")]
    assert_all_was_governed(sandbox, model)
