"""Trust in config.toml, and which commands are loads."""

import json
import tomllib

import pytest

from skilld.errors import UsageError
from skilld.hosts.codex.setup import SETUP
from skilld.hosts.hooks.skill_reads import skill_reads
from skilld.hosts.install.setup import Request


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    return tmp_path.resolve()


def test_the_users_own_hook_keeps_its_trust_when_ours_move_or_go(home):
    config, hooks = home / "config.toml", home / "hooks.json"
    config.write_text('# Mine.\nmodel = "m"')
    SETUP.attach(Request())
    settings = json.loads(hooks.read_text())
    settings["hooks"]["Stop"].append({"hooks": [{"type": "command", "command": "true"}]})
    hooks.write_text(json.dumps(settings))
    with config.open("a") as file:
        file.write(f'\n[hooks.state."{hooks}:stop:1:0"]\ntrusted_hash = "theirs"\n')

    SETUP.attach(Request(socket="/elsewhere.sock"))
    state = tomllib.loads(config.read_text())["hooks"]["state"]
    assert state[f"{hooks}:stop:0:0"] == {"trusted_hash": "theirs"}
    assert [each.condition for each in SETUP.inspect()] == ["current"]

    SETUP.detach(Request())
    assert config.read_text().startswith('# Mine.\nmodel = "m"\n')
    assert tomllib.loads(config.read_text())["hooks"]["state"] == {
        f"{hooks}:stop:0:0": {"trusted_hash": "theirs"}
    }


@pytest.mark.parametrize("text", ["model = ", "hooks = { state = {} }\n", "hooks = 3\n"])
def test_a_config_that_cannot_take_the_trust_is_named_and_nothing_is_changed(home, text):
    (home / "config.toml").write_text(text)
    with pytest.raises(UsageError, match=r"config\.toml"):
        SETUP.attach(Request())
    assert {path.name: path.read_text() for path in home.iterdir()} == {"config.toml": text}


def test_hooks_that_are_switched_off_are_an_obstacle(home):
    (home / "config.toml").write_text("[features]\nhooks = false\n")
    assert "Nothing is governed yet" in "".join(SETUP.attach(Request()))


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("cat '/a b/SKILL.md' 2>/dev/null | head", ["/a b/SKILL.md"]),
        ("cd /s\nsed -n 1,80p a/SKILL.md; nl b/SKILL.md", ["/s/a/SKILL.md", "/s/b/SKILL.md"]),
        ("sed -n '81,160p' a/SKILL.md", []),
        ("sed -i s/a/b/ a/SKILL.md", []),
        ("cat draft > a/SKILL.md", []),
        ("tee notes <<EOF\ncat a/SKILL.md\nEOF", []),
        ("git add a/SKILL.md && echo 'cat a/SKILL.md", []),
    ],
)
def test_only_a_command_that_prints_a_skill_from_its_start_loads_it(command, paths):
    assert skill_reads(command) == paths
