"""The skill roots and the history, without the host."""

import json
import sqlite3
from contextlib import closing

import zstandard

from skilld.cli.main import main
from skilld.history.reading import Skipped
from skilld.history.steps import ModelCall
from skilld.hosts import HOSTS
from tests.support.daemon import write_skill

HOST = HOSTS["openclaw"]
SETTINGS = """{
  agents: {
    defaults: { workspace: '~/desks', skills: ['notes', 'off'] },
    entries: { main: { default: true }, Clerk: { skills: ['notes', 'extra'] } },
  },
  skills: { $include: 'skills.json5' },
}"""


def test_each_agent_has_the_skills_that_the_settings_give_it(home, tmp_path, capsys):
    (home / "openclaw.json").write_text(SETTINGS)
    more = "{ entries: { off: { enabled: false } }, load: { extraDirs: ['~/more'] } }"
    (home / "skills.json5").write_text(more)
    for folder in (".openclaw/skills", "desks/skills", "more"):
        write_skill(tmp_path / folder, "notes")
    write_skill(home / "skills", "off")
    write_skill(tmp_path / "more", "extra")

    def folders(profile):
        assert main(["skills", "--json", "--profile", profile]) == 0
        paths = (row["path"] for row in json.loads(capsys.readouterr().out))
        return {path.removeprefix(f"{tmp_path}/").removesuffix("/SKILL.md") for path in paths}

    assert folders("main") == {"desks/skills/notes"}
    assert folders("clerk") == {".openclaw/skills/notes", "more/extra"}


def test_audit_and_context_know_its_skills_and_when_it_offers_them(home, capsys):
    needs = 'metadata: {"openclaw": {"requires": {"bins": ["typeset"]}}}'
    write_skill(home / "workspace/skills", "print", needs)
    main(["audit", "--json"])
    assert "with typeset" in capsys.readouterr().out
    assert main(["context", "--profile", "main"]) == 0
    assert "print" in capsys.readouterr().out


def test_damaged_history_loses_only_what_cannot_be_read(tmp_path):
    usage = {"input": 5, "cacheRead": 7, "output": 2}
    good = json.dumps({"type": "message", "message": {"role": "assistant", "usage": usage}})
    packed = zstandard.compress(good.encode())
    rows = [
        ("{", None),
        (None, None),
        ("[]", None),
        (None, packed[:20]),
        (None, b"x"),
        (None, packed),
    ]
    with closing(sqlite3.connect(tmp_path / "openclaw-agent.sqlite")) as sql, sql:
        sql.execute(
            "CREATE TABLE session_windows (session_id, session_key, spawned_by, created_at)"
        )
        sql.execute("CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)")
        sql.execute("INSERT INTO session_windows VALUES ('s', 'agent:clerk:cron:7', NULL, 'never')")
        sql.executemany("INSERT INTO transcript_events VALUES ('s', 0, ?, ?)", rows)

    skipped = Skipped()
    (session,) = HOST.history.sessions(tmp_path, skipped)
    (call,) = (step for step in session.steps if isinstance(step, ModelCall))
    assert (session.profile, session.origin, session.job) == ("clerk", "cron", "7")
    assert [count for count in call.usage.values() if count] == [5, 7, 2]
    assert skipped.unreadable_rows == 5
