"""Reads OpenClaw's history: one SQLite file for each agent, whose longer rows are compressed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

import msgspec
import zstandard
from msgspec import Struct

from skilld.history import steps
from skilld.history.reading import MAX_ROW_BYTES, Database, Skipped, find_files, unix_ms
from skilld.history.sessions import MAX_DEPTH, Session
from skilld.hosts.openclaw.declaration import DECLARATION
from skilld.hosts.openclaw.lanes import read_lane
from skilld.hosts.openclaw.settings import Json, table

DATABASE_NAME: Final = "openclaw-agent.sqlite"

_SESSIONS: Final = """SELECT session_id, session_key, spawned_by, CAST(created_at AS INTEGER)
    FROM session_windows ORDER BY created_at"""
_EVENTS: Final = "SELECT * FROM transcript_events WHERE session_id = ? ORDER BY seq"
_CRON_PROMPT: Final = re.compile(r"\[cron:\S+ ([^\]\n]+)\]")
_HEARTBEAT_PROMPT: Final = re.compile(
    r"\[OpenClaw (heartbeat poll|exec completion|cron wake|session event)\]"
)
_COUNTERS: Final = {
    "input": "input_tokens",
    "cacheRead": "cache_read_tokens",
    "cacheWrite": "cache_write_tokens",
    "cacheWrite1h": "hour_cache_write_tokens",
    "output": "output_tokens",
}


class _Message(Struct, rename="camel"):
    role: str = ""
    content: str | list[Json] | None = None
    api: str | None = None
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    timestamp: float | str | None = None
    usage: Json | None = None
    stop_reason: str | None = None
    tool_call_id: str = ""
    is_error: bool = False
    details: Any = None
    provenance: Json | None = None
    notes: Json | None = msgspec.field(default=None, name="__openclaw")

    def blocks(self, kind: str) -> list[Json]:
        blocks = self.content if isinstance(self.content, list) else []
        return [block for block in blocks if block.get("type") == kind]

    @property
    def text(self) -> str:
        parts = (str(block.get("text")) for block in self.blocks("text"))
        return self.content if isinstance(self.content, str) else "".join(parts)


class _Event(Struct):
    type: str = ""
    id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    message: _Message | None = None


def default_place() -> Path:
    return DECLARATION.home.path() / "agents"


def sessions(place: Path, skipped: Skipped) -> list[Session]:
    """A session key has one session after another, and a subagent names only its parent's key."""
    by_key: defaultdict[str, list[Session]] = defaultdict(list)
    spawners: dict[Session, str] = {}
    top = place / "agents" if (place / "agents").is_dir() else place
    for file in find_files(top, skipped, DATABASE_NAME):
        database = Database(file, skipped)
        for name, key, spawner, start_ms in list(database.rows(_SESSIONS)):
            session = Session(str(name), start_ms or 0, conversation=str(name))
            agent = re.match(r"agent:([^:]+):", str(key))
            session.profile = agent[1] if agent else file.absolute().parent.parent.name
            session.job = read_lane(f"{DECLARATION.name}:{key}")[1]
            session.origin = "cron" if session.job else None
            session.steps = _steps(_events(database, session, skipped), str(key))
            by_key[key].append(session)
            spawners[session] = spawner
    parents = {
        child: parent
        for child, key in spawners.items()
        for parent in by_key[key]
        if parent.start_ms <= child.start_ms
    }
    for child, root in parents.items():
        child.parent = root.id
        for _ in range(MAX_DEPTH):
            root = parents.get(root, root)
        child.conversation = root.id
    return list(spawners)


def _events(database: Database, session: Session, skipped: Skipped) -> Iterator[tuple[int, _Event]]:
    at_ms = session.start_ms
    for row in database.rows(_EVENTS, session.id):
        try:
            data = row["event_json"]
            if data is None:
                data = (
                    zstandard.ZstdDecompressor()
                    .stream_reader(row["event_zstd"])
                    .read(MAX_ROW_BYTES)
                )
            event = msgspec.convert(json.loads(data), _Event)
        except (zstandard.ZstdError, ValueError, TypeError, IndexError, RecursionError):
            skipped.unreadable_rows += 1
            continue
        at_ms = unix_ms(str(event.timestamp)) or at_ms
        yield at_ms, event


def _steps(events: Iterator[tuple[int, _Event]], key: str) -> Iterator[steps.Step]:
    workdir = last_run = None
    skill_files: dict[str, str] = {}
    for at_ms, event in events:
        workdir, message = event.cwd or workdir, event.message or _Message()
        if event.type == "compaction":
            yield steps.Compaction(at_ms)
        elif message.role == "user":
            yield _prompt(steps.Prompt(at_ms, workdir), message)
        elif message.role == "toolResult":
            path = skill_files.pop(message.tool_call_id, None)
            if path and not message.is_error:
                yield steps.Load(at_ms, path=path)
            else:
                failed = message.is_error or bool(table(message.details).get("exitCode"))
                yield steps.ToolResult(at_ms, message.tool_call_id, message.text, failed)
        # The program that a turn was handed to has that turn in its own history.
        elif message.role == "assistant" and message.api != "cli":
            run = str(table(message.notes).get("runId"))
            # A subagent's report is in no row.
            if run != last_run and run.startswith("announce:"):
                yield steps.Prompt(at_ms, workdir, "background")
            last_run = run
            yield from _reply(at_ms, message.response_id or event.id, message, key)
            for call in message.blocks("toolCall"):
                name, arguments = str(call.get("name")), table(call, "arguments")
                if name == "read" and (file := str(arguments.get("path"))).endswith("SKILL.md"):
                    skill_files[str(call.get("id"))] = file
                yield steps.ToolCall(at_ms, str(call.get("id")), name, arguments)


def _prompt(prompt: steps.Prompt, message: _Message) -> steps.Prompt:
    if cron := _CRON_PROMPT.match(message.text):
        prompt.origin, prompt.job = "cron", cron[1]
    elif _HEARTBEAT_PROMPT.match(message.text):
        prompt.origin, prompt.job = "background", "heartbeat"
    elif table(message.provenance).get("kind") in ("inter_session", "internal_system"):
        prompt.origin = "background"
    return prompt


def _reply(at_ms: int, name: str | None, message: _Message, key: str) -> Iterator[steps.Step]:
    """Replies that OpenClaw made up itself, and failed calls, have no tokens."""
    usage = {ours: table(message.usage).get(its) or 0 for its, ours in _COUNTERS.items()}
    if any(usage.values()):
        call = steps.ModelCall(at_ms, f"{name} {message.timestamp}", usage, message.model)
        call.provider, call.session = message.provider, key
        cost = table(message.usage, "cost").get("total")
        call.host_cost_usd = cost if isinstance(cost, int | float) and 0 < cost < 1e6 else None
        yield call
    if message.stop_reason == "aborted":
        yield steps.Interruption(at_ms)
