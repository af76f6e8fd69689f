"""Says what happened in one Claude Code transcript."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from skilld.history import steps
from skilld.history.reading import unix_ms
from skilld.hosts.claude_code.adapter.transcript import INTERRUPTION, NO_MODEL
from skilld.hosts.claude_code.history.rows import Attachment, Message, Row, ToolOutcome
from skilld.tokens import estimate_tokens

_COMMAND: Final = re.compile(r"<command-name>/?([^<\n]+)</command-name>")
_SKILL_BODY: Final = re.compile(r"Base directory for this skill: .*?([^/\\\n]+)[/\\]?$", re.M)
_PRELOAD: Final = re.compile(rf"{_COMMAND.pattern}\s*<skill-format>")


class StepReader:
    """`session` and `agent` stand in where a row does not name them."""

    def __init__(
        self, session: str, agent: str | None, start_ms: int, rates: Mapping[str, float | None]
    ) -> None:
        self._session, self._agent, self._now_ms, self._rates = session, agent, start_ms, rates
        self._asked_skills: dict[str, str] = {}
        self._command: str | None = None
        self._last_call: str | None = None
        self._label: str | None = None
        self._has_load = False
        self._side_model: str | None = None

    def read(self, rows: Iterable[Row]) -> Iterator[steps.Step]:
        for row in rows:
            self._now_ms = unix_ms(row.timestamp) or self._now_ms
            if row.type == "assistant" and row.message:
                yield from self._reply(row, row.message)
            elif row.type == "user" and row.message:
                yield from self._results(row, row.message)
                yield from self._input(row, row.message)
            elif row.subtype == "compact_boundary":
                yield steps.Compaction(self._now_ms)
            elif row.attachment and row.attachment.type == "model_call":
                yield from self._side_call(row, row.attachment)

    def _results(self, row: Row, message: Message) -> Iterator[steps.Step]:
        outcome = row.tool_use_result
        is_fork = isinstance(outcome, ToolOutcome) and outcome.status == "forked"
        for result in message.blocks("tool_result"):
            skill, failed = self._asked_skills.pop(result.tool_use_id, None), bool(result.is_error)
            # A forked skill's run is in its subagent's transcript.
            if skill is None or failed or is_fork:
                yield steps.ToolResult(self._now_ms, result.tool_use_id, result.content, failed)
            else:
                yield self._load(skill)

    def _input(self, row: Row, message: Message) -> Iterator[steps.Step]:
        text = message.text
        if text.startswith(INTERRUPTION):
            yield steps.Interruption(self._now_ms)
        elif row.is_meta:
            # The host's own text is a skill if it follows a slash command or opens a subagent.
            body = None if self._last_call else _SKILL_BODY.match(text) or _PRELOAD.search(text)
            skill, self._command = self._command or (body and body[1]), None
            if skill and not text.startswith("<local-command"):
                yield self._load(skill, estimate_tokens(text))
        elif not (row.is_compact_summary or message.blocks("tool_result")):
            command = _COMMAND.search(text) if text.startswith("<command-") else None
            self._command, self._label = command[1] if command else None, None
            self._has_load = False
            yield steps.Prompt(self._now_ms, row.cwd)

    def _reply(self, row: Row, message: Message) -> Iterator[steps.Step]:
        if (call := self._call(row, message)) is None:
            return
        if call.id != self._last_call:
            # The label shows loads that left no other trace. A subagent repeats its parent's.
            label = row.attribution_skill
            if label and label != self._label and not (self._has_load or self._agent):
                yield self._load(label)
            self._last_call, self._label, self._command = call.id, label, None
            self._has_load = False
        yield call
        for use in message.blocks("tool_use"):
            given = use.input if isinstance(use.input, dict) else {}
            if use.name == "Skill" and "skill" in given:
                self._asked_skills[use.id] = str(given["skill"]).removeprefix("/")
            # A model rewords the caption as it repeats itself.
            given.pop("description", None)
            yield steps.ToolCall(self._now_ms, use.id, use.name, use.input)

    def _side_call(self, row: Row, attachment: Attachment) -> Iterator[steps.Step]:
        if attachment.sent:
            self._side_model = attachment.sent.model
        if attachment.came:
            attachment.came.model = self._side_model
            if call := self._call(row, attachment.came):
                call.is_side = True
                yield call

    def _call(self, row: Row, message: Message) -> steps.ModelCall | None:
        if message.usage is None or message.model == NO_MODEL:
            return None
        name = message.id or row.request_id or row.uuid or f"{self._session} {self._now_ms}"
        call = steps.ModelCall(self._now_ms, name, message.usage, message.model)
        session = row.request_session_id or row.session_id or self._session
        agent = row.agent_id or self._agent
        call.session = f"{session}/{agent}" if agent else session
        call.host_rate = self._rates.get(message.model or "")
        return call

    def _load(self, skill: str, pasted_tokens: int | None = None) -> steps.Load:
        self._has_load = True
        return steps.Load(self._now_ms, skill, pasted_tokens=pasted_tokens)
