"""Reads Codex's transcripts, of which each thread has one."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

from msgspec import Struct, field

from skilld.history import steps
from skilld.history.reading import Skipped, find_files, json_rows, unix_ms
from skilld.history.sessions import Session
from skilld.hosts.codex.adapter.formats import pasted_skill, usage_of
from skilld.hosts.codex.declaration import DECLARATION
from skilld.hosts.hooks.skill_reads import skill_reads
from skilld.tokens import estimate_tokens

_FOLDERS: Final = ("sessions", "archived_sessions")
_ROW_START: Final = b'{"timestamp":'


class _Text(Struct, gc=False):
    text: str = ""


class _Item(Struct, gc=False):
    """Of type `CommandExecution`, it tells of a shell command that has ended."""

    type: str = ""
    id: str = ""
    command: str | list[str] = ""
    aggregated_output: str | None = None
    exit_code: int | None = None


class _Totals(Struct, gc=False):
    last_token_usage: dict[str, Any]
    total_token_usage: dict[str, Any]


class _Payload(Struct, gc=False):
    type: str = ""
    id: str | None = None
    session_id: str | None = None
    parent_thread_id: str | None = None
    cwd: str | None = None
    model: str | None = None
    model_provider: str | None = None
    response_id: str | None = None
    usage: dict[str, Any] | None = None
    info: _Totals | None = None
    role: str | None = None
    content: list[_Text] | str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    item: _Item | None = None


class _Row(Struct, gc=False):
    type: str = ""
    timestamp: str | None = None
    payload: _Payload = field(default_factory=_Payload)


def default_place() -> Path:
    return DECLARATION.home.path()


def sessions(place: Path, skipped: Skipped) -> Iterator[Session]:
    tops = [place / name for name in _FOLDERS if (place / name).is_dir()] or [place]
    for path in (path for top in tops for path in find_files(top, skipped, "rollout-*.jsonl")):
        unread = Skipped(failures=skipped.failures)
        first = next(_rows(path, unread), None)
        if first is None:
            skipped.unreadable_rows += unread.unreadable_rows
            continue
        facts = first.payload if first.type == "session_meta" else _Payload()
        own, start_ms = facts.id or path.stem[-36:], unix_ms(first.timestamp) or 0
        session = Session(own, start_ms, profile=DECLARATION.name, workdir=facts.cwd)
        if parent := facts.parent_thread_id:
            top = session.conversation = facts.session_id or parent
            session.id, session.parent = f"{top}/{own}", top if parent == top else f"{top}/{parent}"
        session.steps = _Reader(facts.model_provider, start_ms).read(path, skipped)
        yield session


def _rows(path: Path, skipped: Skipped) -> Iterator[_Row]:
    kinds = ("session_meta", "token_usage_record")
    return json_rows(path, _Row, skipped, lambda fields: fields.get("type") in kinds, _ROW_START)


class _Reader:
    """A reply's tool calls are written before its usage, so they are held back until that comes."""

    def __init__(self, provider: str | None, start_ms: int) -> None:
        self._provider, self._now_ms = provider, start_ms
        self._model: str | None = None
        self._held: list[steps.Step] | None = None
        self._commands: dict[str, str] = {}
        self._has_records = False

    def read(self, path: Path, skipped: Skipped) -> Iterator[steps.Step]:
        for row in _rows(path, skipped):
            self._now_ms = unix_ms(row.timestamp) or self._now_ms
            kind, payload = row.payload.type or row.type, row.payload
            if call := self._call(kind, payload):
                yield from (call, *(self._held or ()))
                self._held = None
            elif kind == "task_started":
                self._held = None
                yield steps.Prompt(self._now_ms)
            elif kind == "turn_aborted":
                yield steps.Interruption(self._now_ms)
            else:
                if kind in ("function_call", "custom_tool_call") and self._held is None:
                    self._held = []
                if self._held is None:
                    yield from self._steps(kind, payload)
                else:
                    self._held += self._steps(kind, payload)

    def _call(self, kind: str, payload: _Payload) -> steps.ModelCall | None:
        if kind == "token_usage_record" and payload.usage:
            self._has_records = True
            name, counts = payload.response_id or str(self._now_ms), payload.usage
        elif kind == "token_count" and payload.info and not self._has_records:
            # With no id, a call is known by the totals after it, which a copy or a repeat shares.
            totals, counts = payload.info.total_token_usage, payload.info.last_token_usage
            name = " ".join(map(str, (*totals.values(), *counts.values())))
        else:
            return None
        model = payload.model or self._model
        return steps.ModelCall(self._now_ms, name, usage_of(counts), model, self._provider)

    def _steps(self, kind: str, payload: _Payload) -> Iterator[steps.Step]:
        now, key, item = self._now_ms, payload.call_id or "", payload.item
        if kind == "turn_context":
            self._model = payload.model
        elif kind == "compacted":
            yield steps.Compaction(now)
        elif payload.role == "user" and isinstance(payload.content, list):
            for part in payload.content:
                if skill := pasted_skill(part.text):
                    yield steps.Load(now, skill, pasted_tokens=estimate_tokens(part.text))
        elif kind in ("function_call", "custom_tool_call") and payload.name != "exec":
            yield self._tool(key, payload.name or "", payload.arguments or payload.input)
        elif item and item.type == "CommandExecution":
            if item.id not in self._commands:  # A script called it.
                line = item.command if isinstance(item.command, str) else "".join(item.command[-1:])
                yield self._tool(item.id, "exec_command", json.dumps({"cmd": line}))
            yield from self._result(item.id, item.aggregated_output, bool(item.exit_code))
        elif kind.endswith("_call_output"):
            yield from self._result(key, payload.output, failed=False)

    def _tool(self, key: str, name: str, arguments: object) -> steps.ToolCall:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            self._commands[key] = str(json.loads(str(arguments))["cmd"])
        return steps.ToolCall(self._now_ms, key, name, self._commands.get(key, arguments))

    def _result(self, key: str, output: object, failed: bool) -> Iterator[steps.Step]:
        """A command's second result has no command left, and is ignored like any repeat."""
        paths = skill_reads(self._commands.get(key, ""))
        if key in self._commands:
            self._commands[key] = ""
        yield steps.ToolResult(self._now_ms, key, output, failed)
        if not failed:
            yield from (steps.Load(self._now_ms, path=path) for path in paths)
