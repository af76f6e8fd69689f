"""Reads Gemini CLI's transcripts. A subagent's work is part of its parent's turn, as it is live."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from skilld.history import steps
from skilld.history.reading import Skipped, find_files, json_rows, unix_ms
from skilld.history.sessions import Session
from skilld.hosts.gemini_cli.adapter import formats
from skilld.hosts.gemini_cli.declaration import DECLARATION
from skilld.pricing.usage import value_at


class _ToolCall(Struct, gc=False):
    id: str = ""
    name: str = ""
    args: Any = None
    status: str = ""
    timestamp: str | None = None
    result: Any = None


class _Row(Struct, rename="camel", gc=False):
    session_id: str | None = None
    start_time: str | None = None
    id: str | None = None
    type: str = ""
    timestamp: str | None = None
    content: Any = None
    model: str | None = None
    tokens: dict[str, int | None] | None = None
    tool_calls: list[_ToolCall] | None = None


def default_place() -> Path:
    return DECLARATION.home.path() / "tmp"


def sessions(place: Path, skipped: Skipped) -> Iterator[Session]:
    for path in find_files(place, skipped, "session-*.jsonl"):
        first = next(json_rows(path, _Row, Skipped(failures=skipped.failures)), _Row())
        name, start_ms = first.session_id or path.stem, unix_ms(first.start_time or first.timestamp)
        session = Session(name, start_ms or 0, profile=DECLARATION.name)
        with suppress(OSError):
            session.workdir = os.fsdecode((path.parent.parent / ".project_root").read_bytes())
        session.steps = _merged(path, name, session.start_ms, skipped)
        yield session


def _merged(path: Path, name: str, start_ms: int, skipped: Skipped) -> Iterator[steps.Step]:
    found = list(_steps(path, start_ms, skipped))
    for other in find_files(path.parent / os.path.basename(name), skipped, "*.jsonl"):
        found += (s for s in _steps(other, start_ms, skipped) if not isinstance(s, steps.Prompt))
    yield from sorted(found, key=lambda step: step.at_ms)


def _steps(path: Path, now_ms: int, skipped: Skipped) -> Iterator[steps.Step]:
    """A message is written again each time that one of its tool calls advances."""
    rows = {row.id: row for row in json_rows(path, _Row, skipped) if row.id}
    chat: dict[str, int] = {}
    for name, row in rows.items():
        now_ms = max(unix_ms(row.timestamp) or 0, now_ms)
        if row.type == "user" and not _first_response(row.content):
            yield steps.Prompt(now_ms)
        elif formats.ending_of(row.type, row.content) == "cancelled":
            yield steps.Interruption(now_ms)
        elif row.tokens:
            usage = formats.usage_of(row.tokens)
            tokens = formats.new_tokens(usage, chat)
            yield steps.ModelCall(now_ms, name, usage, row.model, formats.PROVIDER, tokens=tokens)
        for call in row.tool_calls or ():
            yield steps.ToolCall(now_ms, call.id, call.name, formats.without_caption(call.args))
            yield _outcome(call, max(unix_ms(call.timestamp) or 0, now_ms))


def _outcome(call: _ToolCall, at_ms: int) -> steps.Step:
    if call.name == formats.LOAD and call.status == "success":
        return steps.Load(at_ms, str(value_at(call.args, "name") or ""))
    response = value_at(_first_response(call.result), "response")
    result, has_failed = formats.result_of(call.name, value_at(response, "output") or response)
    return steps.ToolResult(at_ms, call.id, result, has_failed or call.status == "error")


def _first_response(parts: object) -> object:
    responses = (value_at(p, "functionResponse") for p in (parts if type(parts) is list else ()))
    return next(filter(None, responses), None)
