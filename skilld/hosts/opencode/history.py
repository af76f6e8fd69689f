"""Reads OpenCode's history: one SQLite file, in which each major version has tables of its own."""

import json
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec import Struct, field

from skilld.history import steps
from skilld.history.reading import Database, Row, Skipped, plausible
from skilld.history.sessions import Session
from skilld.hosts.install.home import Home
from skilld.hosts.opencode.declaration import DECLARATION
from skilld.tokens import estimate_tokens

_SKILL_BODY: Final = re.compile(r"^Base directory for this skill: .*?([^/\\\n]+)$", re.M)
_INTERRUPTIONS: Final = ("MessageAbortedError", "aborted")
_UNREADABLE: Final = (msgspec.ValidationError, ValueError, TypeError, RecursionError)


class _Cache(Struct):
    read: int = 0
    write: int = 0


class _Tokens(Struct):
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: _Cache = field(default_factory=_Cache)


class _Times(Struct):
    created: int = 0
    completed: int = 0
    start: int = 0
    end: int = 0


class _State(Struct):
    status: str = ""
    input: Any = None
    output: Any = None
    content: Any = None
    error: Any = None
    metadata: dict[str, Any] | None = None
    time: _Times | None = None


class _Part(Struct):
    """Version 1 names a tool call with `tool` and `callID`, and version 2 with `name` and `id`."""

    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    tool: str = ""
    call_id: str = field(name="callID", default="")
    state: _State | None = None
    time: _Times | None = None


class _Model(Struct):
    id: str | None = None
    provider: str | None = field(name="providerID", default=None)


class _Message(Struct):
    """A row of either version. Version 1's parts are rows of their own, and join as `content`."""

    time: _Times
    role: str = ""
    name: str = ""
    text: str = ""
    content: list[_Part] = []
    skills: list[_Part] = []
    tokens: _Tokens | None = None
    cost: float | None = None
    model: _Model = field(default_factory=_Model)
    model_id: str | None = field(name="modelID", default=None)
    provider: str | None = field(name="providerID", default=None)
    mode: str = ""
    error: dict[str, Any] | None = None


def default_place() -> Path:
    return Home("XDG_DATA_HOME", "~/.local/share", DECLARATION.name).path()


def sessions(place: Path, skipped: Skipped) -> Iterator[Session]:
    """Version 2 copies the sessions of version 1. Both are read, and a call counts once."""
    for file in [place] if place.is_file() else sorted(place.glob("opencode*.db")):
        database = Database(file, skipped)
        readers = {"session": _version_1, "session_v2": _version_2}
        # With neither table, the query for the first says that the file is not OpenCode's.
        for table in [name for name in readers if database.columns(name)] or ["session"]:
            for row in database.rows(f"SELECT id, parent_id, directory, time_created FROM {table}"):
                name, parent, workdir, start_ms = row
                session = Session(str(name), plausible(start_ms if type(start_ms) is int else 0))
                session.parent, session.profile = parent, DECLARATION.name
                session.workdir = workdir if isinstance(workdir, str) else None
                session.steps = readers[table](database, session.id, skipped)
                yield session


def _version_1(database: Database, session: str, skipped: Skipped) -> Iterator[steps.Step]:
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for row in database.rows(query, session):
        if message := _read(row, _Message, skipped):
            rows = database.rows(
                "SELECT data FROM part WHERE message_id = ? ORDER BY id", row["id"]
            )
            message.content = [part for each in rows if (part := _read(each, _Part, skipped))]
            yield from _steps(message.role, message)


def _version_2(database: Database, session: str, skipped: Skipped) -> Iterator[steps.Step]:
    query = (
        "SELECT type, data FROM session_message WHERE session_id = ?"
        " AND type IN ('user', 'assistant', 'skill', 'compaction') ORDER BY seq"
    )
    for row in database.rows(query, session):
        if message := _read(row, _Message, skipped):
            yield from _steps(row["type"], message)


def _read(row: sqlite3.Row, kind: type[Row], skipped: Skipped) -> Row | None:
    """The standard parser forgives text that JavaScript cut in the middle of an emoji."""
    try:
        return msgspec.convert(json.loads(row["data"]), kind)
    except _UNREADABLE:
        skipped.unreadable_rows += 1
        return None


def _steps(kind: str, message: _Message) -> Iterator[steps.Step]:
    at_ms = message.time.created
    if kind == "user":
        yield from _prompt(message)
    elif kind == "skill":
        yield steps.Prompt(at_ms)
        yield steps.Load(at_ms, message.name, pasted_tokens=estimate_tokens(message.text))
    elif call := _call(message):
        call.is_side = kind == "compaction"
        yield call
        for part in message.content:
            if part.type == "tool" and part.state:
                yield from _tool(part, part.state, at_ms)
    if "compaction" in (kind, message.mode):
        yield steps.Compaction(at_ms)
    if message.error and message.error.get("name", message.error.get("type")) in _INTERRUPTIONS:
        yield steps.Interruption(message.time.completed or at_ms)


def _prompt(message: _Message) -> Iterator[steps.Step]:
    at_ms = message.time.created
    yield steps.Prompt(at_ms)
    for skill in message.skills:
        yield steps.Load(at_ms, skill.name, pasted_tokens=estimate_tokens(skill.text))
    for part in message.content:
        if body := _SKILL_BODY.search(part.text):
            yield steps.Load(at_ms, body[1], pasted_tokens=estimate_tokens(part.text))


def _call(message: _Message) -> steps.ModelCall | None:
    """A fork gives its copies new ids, so a call is known by its time and its counts."""
    tokens, at_ms = message.tokens, message.time.created
    if tokens is None or tokens == _Tokens():
        return None
    usage = {
        "input_tokens": tokens.input,
        "cache_read_tokens": tokens.cache.read,
        "cache_write_tokens": tokens.cache.write,
        "output_tokens": tokens.output + tokens.reasoning,
    }
    name = " ".join(map(str, (DECLARATION.name, at_ms, *usage.values())))
    model, provider = (
        message.model_id or message.model.id,
        message.provider or message.model.provider,
    )
    return steps.ModelCall(at_ms, name, usage, model, provider, message.cost or None)


def _tool(part: _Part, state: _State, at_ms: int) -> Iterator[steps.Step]:
    name, call, facts = part.tool or part.name, part.call_id or part.id, state.metadata or {}
    times = state.time or part.time or _Times()
    start_ms = times.start or times.created or at_ms
    end_ms = times.end or times.completed or start_ms
    given = state.input if isinstance(state.input, dict) else {}
    given.pop("description", None)  # A model rewords the caption as it repeats itself.
    yield steps.ToolCall(start_ms, call, name, state.input)
    if name == "skill" and state.status == "completed":
        yield steps.Load(end_ms, str(facts.get("name") or given.get("id") or given.get("name")))
    elif state.status in ("completed", "error"):
        failed = state.status == "error" or bool(facts.get("exit"))
        yield steps.ToolResult(end_ms, call, state.output or state.content or state.error, failed)
