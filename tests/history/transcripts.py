"""Claude Code transcripts and Hermes databases, in the shapes that the real hosts write."""

import itertools
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

MODEL = "made-up-model"
# A dollar for each million tokens of any kind, so that a cost can be read off the counts.
PRICES = f'[prices."{MODEL}"]\ninput = 1\noutput = 1\n'
START = datetime(2025, 6, 1, 12, tzinfo=UTC).timestamp()
_serial = itertools.count(1)


def iso(unix_seconds):
    return datetime.fromtimestamp(unix_seconds, UTC).isoformat().replace("+00:00", "Z")


class Transcript:
    """Each row is a second after the last."""

    def __init__(self, session="s1", agent=None, now=START):
        self.session, self.agent, self.now, self.rows = session, agent, now, []

    def row(self, kind, message, **fields):
        self.now += 1
        stamp = {"type": kind, "timestamp": iso(self.now), "sessionId": self.session}
        agent = {"agentId": self.agent} if self.agent else {}
        self.rows.append({"parentUuid": None, "message": message, **stamp, **agent, **fields})
        return self

    def prompt(self, text="Go on.", **fields):
        return self.row("user", {"content": text}, **fields)

    def body(self, skill, text=""):
        return self.prompt(f"Base directory for this skill: /skills/{skill}\n\n{text}", isMeta=True)

    def slash(self, skill, text=""):
        return self.prompt(f"<command-name>/{skill}</command-name>").body(skill, text)

    def reply(self, output=10, prompt=1000, *, id=None, tools=(), model=MODEL, **fields):
        usage = {"input_tokens": 5, "cache_read_input_tokens": prompt - 5, "output_tokens": output}
        content = [{"type": "tool_use", "id": f"use-{next(_serial)}", **tool} for tool in tools]
        name = id or f"msg-{next(_serial)}"
        message = {"id": name, "model": model, "usage": usage, "content": content}
        return self.row("assistant", message, **fields)

    def load(self, skill, output=10, prompt=1000, *, failed=False, **outcome):
        self.reply(output, prompt, tools=[{"name": "Skill", "input": {"skill": skill}}])
        use = self.rows[-1]["message"]["content"][0]["id"]
        result = {"type": "tool_result", "tool_use_id": use, "is_error": failed}
        return self.row("user", {"content": [result]}, toolUseResult=outcome)

    def shell(self, command, result, *, failed=False, seconds=1):
        self.reply(tools=[{"name": "Bash", "input": {"command": command}}])
        use = self.rows[-1]["message"]["content"][0]["id"]
        self.now += seconds - 1
        block = {"type": "tool_result", "tool_use_id": use, "content": result, "is_error": failed}
        return self.row("user", {"content": [block]})

    def copy(self, session):
        other = Transcript(session, now=self.now + 100)
        other.rows = [row | {"sessionId": session} for row in self.rows]
        return other

    def encoded(self):
        return b"".join(json.dumps(row).encode() + b"\n" for row in self.rows)

    def save(self, home):
        name = f"{self.session}/subagents/agent-{self.agent}" if self.agent else self.session
        path = home / ".claude/projects/-work" / f"{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.encoded())
        return path


COUNTS = "api_call_count, input_tokens, cache_read_tokens, cache_write_tokens, output_tokens"
SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    CREATE TABLE sessions (id PRIMARY KEY, source, model, parent_session_id, started_at,
        end_reason, estimated_cost_usd, {COUNTS});
    CREATE TABLE messages (session_id, role, content, tool_calls, tool_call_id, timestamp,
        compacted);
    CREATE TABLE session_model_usage (session_id, model, task, first_seen, {COUNTS});
"""


class HermesState:
    """Each reply bills 100 fresh, 900 cached and 10 output tokens."""

    def __init__(self, home):
        home.mkdir(parents=True, exist_ok=True)
        self.path, self.now, self.current = home / "state.db", START, None
        with closing(sqlite3.connect(self.path)) as sql:
            sql.executescript(SCHEMA)

    def execute(self, statement, *values):
        with closing(sqlite3.connect(self.path)) as sql, sql:
            sql.execute("PRAGMA synchronous = OFF")
            sql.execute(statement, values)
        return self

    def session(self, name, source="cli", parent=None, model=MODEL):
        self.current, self.now = name, self.now + 1
        statement = "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, NULL, NULL, 0, 0, 0, 0, 0)"
        return self.execute(statement, name, source, model, parent, self.now)

    def message(self, role, content, tool_calls=None, call=None):
        self.now += 1
        values = (self.current, role, content, tool_calls, call, self.now)
        return self.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, 0)", *values)

    def prompt(self, *skills):
        note = '[IMPORTANT: The user has invoked the "{}" skill, and so on.]\nThe body.\n'
        return self.message("user", "".join(map(note.format, skills)) + "Go on.")

    def reply(self, tool_calls=None):
        return self.message("assistant", f"Reply {next(_serial)}", tool_calls).bill()

    def bill(self):
        return self.execute(
            "UPDATE sessions SET api_call_count = api_call_count + 1,"
            " input_tokens = input_tokens + 100, cache_read_tokens = cache_read_tokens + 900,"
            " output_tokens = output_tokens + 10 WHERE id = ?",
            self.current,
        )

    def shell(self, command, output, exit_code):
        call = f"call-{next(_serial)}"
        function = {"name": "terminal", "arguments": json.dumps({"command": command})}
        self.reply(json.dumps([{"id": call, "function": function}]))
        result = json.dumps({"output": output, "exit_code": exit_code})
        return self.message("tool", result, call=call)

    def view(self, skill, success=True, **more):
        call = f"call-{next(_serial)}"
        function = {"name": "skill_view", "arguments": json.dumps({"name": skill, **more})}
        self.reply(json.dumps([{"id": call, "function": function}]))
        kind = {"file": more["file_path"]} if more else {"description": "Does work."}
        result = json.dumps({"success": success, "name": skill, **kind})
        return self.message("tool", result, call=call)
