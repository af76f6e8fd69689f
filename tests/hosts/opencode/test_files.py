"""The plugin as it is installed, the skill roots and the history, without the host."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from skilld.errors import UsageError
from skilld.history.reading import Skipped
from skilld.history.steps import ModelCall
from skilld.hosts import HOSTS
from skilld.hosts.install.setup import Request

HOST = HOSTS["opencode"]
# Gives every hook of both versions events that make no sense, from a host whose calls all fail.
NONSENSE = """
const { default: plugin } = await import(process.argv[1]);
const broken = async () => { throw new Error("the host is broken"); };
const hooks = Object.values(await plugin.server({ client: { session: { get: broken } } }));
const hook = (_, handler) => hooks.push(handler);
const odd = [undefined, null, 7, {}, { sessionID: "s", event: {}, data: {}, model: {} }];
const subscribe = async function* () { yield* odd; await broken(); };
const context = { session: { hook, get: broken }, tool: { hook }, event: { subscribe } };
hooks.push(await plugin.setup(context), plugin.server, plugin.setup);
for (const each of hooks) for (const input of odd) await each(input, input);
console.log(hooks.length);
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCODE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / ".config/opencode"


@pytest.mark.integration
def test_no_hook_throws_by_accident_and_each_failure_is_told(home, tmp_path):
    HOST.setup.attach(Request(socket=str(tmp_path / "absent.sock"), state=str(tmp_path / "state")))
    entry = shutil.copy(home / "plugins/skilld.js", home / "plugins/entry.mjs")
    command = [shutil.which("node"), "--input-type=module", "-e", NONSENSE, entry]
    done = subprocess.run(command, env={"HOME": tmp_path}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "15\n"), done.stderr
    assert "may have gone ungoverned: the host is broken" in done.stderr


def test_doctor_misses_the_entry_and_a_users_plugin_of_that_name_is_kept(home):
    HOST.setup.attach(Request())
    assert [each.condition for each in HOST.setup.inspect()] == ["current"]
    entry = home / "plugins/skilld.js"
    entry.unlink()
    assert [each.condition for each in HOST.setup.inspect()] == ["outdated"]

    entry.write_text("export const mine = async () => ({});\n")
    with pytest.raises(UsageError, match="Give it another name"):
        HOST.setup.attach(Request())
    HOST.setup.detach(Request())
    assert list(entry.parent.iterdir()) == [entry]
    assert "mine" in entry.read_text()


def test_its_own_skill_folders_outrank_those_that_it_borrows(home, tmp_path):
    assert HOST.skills.roots() == {}
    home.mkdir(parents=True)
    roots = HOST.skills.with_project("opencode", HOST.skills.roots()["opencode"], f"{tmp_path}/p")
    paths = [root.path.removeprefix(f"{tmp_path}/") for root in roots]
    order = ["p/.opencode/skills", ".config/opencode/skills", "p/.agents/skills", ".claude/skills"]
    assert sorted(order, key=paths.index) == order


def test_damaged_history_loses_only_what_cannot_be_read(tmp_path):
    tokens = {"input": 5, "output": 2, "reasoning": 3, "cache": {"read": 7, "write": 1}}
    good = json.dumps({"time": {"created": 1_790_000_000_000}, "tokens": tokens, "text": "\ud83d"})
    rows = ["{", None, "[]", good.replace("5", '"five"'), good]
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as sql, sql:
        sql.execute("CREATE TABLE session_v2 (id, parent_id, directory, time_created)")
        sql.execute("CREATE TABLE session_message (session_id, type, seq, data)")
        sql.execute("INSERT INTO session_v2 VALUES ('s', NULL, 7, 'never')")
        sql.executemany(
            "INSERT INTO session_message VALUES ('s', 'assistant', ?, ?)", enumerate(rows)
        )
    (tmp_path / "opencode-other.db").write_text("Not a database.")

    skipped = Skipped()
    (session,) = HOST.history.sessions(tmp_path, skipped)
    (call,) = (step for step in session.steps if isinstance(step, ModelCall))
    assert list(call.usage.values()) == [5, 7, 1, 5]
    assert skipped.unreadable_rows == 4
    assert ["opencode-other.db" in failure for failure in skipped.failures] == [True]
