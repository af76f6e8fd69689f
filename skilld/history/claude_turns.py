"""Cuts one Claude Code transcript into turns, and finds the skills that ran in each."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

from skilld.history.claude_rows import Attachment, Message, Row, ToolOutcome
from skilld.history.turns import Call, Passed, Turn, clean_name, turn_key
from skilld.model import Spend
from skilld.pricing.usage import hour_cache_write_tokens, read_usage
from skilld.tokens import estimate_tokens

HOST: Final = "claude-code"
# A longer turn is cut in two, so that memory does not grow with a transcript.
MAX_TURN_CALLS: Final = 20_000

_COMMAND: Final = re.compile(r"<command-name>/?([^<\n]+)</command-name>")
_SKILL_BODY: Final = re.compile(r"Base directory for this skill: .*?([^/\\\n]+)[/\\]?$", re.M)
_PRELOAD: Final = re.compile(rf"{_COMMAND.pattern}\s*<skill-format>")
_INTERRUPTION: Final = "[Request interrupted by user"
# The model of replies that the host made up itself, such as an API error's text.
_NO_MODEL: Final = "<synthetic>"


class TurnReader:
    """A prompt opens a turn only when a new call follows it.

    Many prompts are local commands, and one typed while the model streams lands between the rows
    of a single message.
    """

    def __init__(self, session: str, agent: str | None, start_ms: int, passed: Passed) -> None:
        self._session = session
        self._agent = agent
        self._now_ms = start_ms
        self._passed = passed
        self._turn: Turn | None = None
        self._opening: Turn | None = self._new_turn()
        self._calls: dict[str, Call] = {}
        self._tool_uses: set[str] = set()
        self._asked_skills: dict[str, str] = {}
        self._command: str | None = None
        self._attributed: str | None = None
        self._previous: Spend | None = None
        self._pasted_tokens = 0
        self._compacted = False
        self._side_model: str | None = None

    def read(self, rows: Iterable[Row]) -> Iterator[Turn]:
        for row in rows:
            self._now_ms = row.at_ms or self._now_ms
            if row.type == "assistant" and row.message:
                yield from self._reply(row, row.message)
            elif row.type == "user" and row.message:
                self._input(row, row.message)
            elif row.subtype == "compact_boundary":
                self._compacted = True
            elif row.attachment and row.attachment.type == "model_call":
                yield from self._side_call(row, row.attachment)
        if self._turn:
            yield self._turn

    def _input(self, row: Row, message: Message) -> None:
        text, results = message.text, message.blocks("tool_result")
        interrupted = text.startswith(_INTERRUPTION)
        if self._turn and (results or interrupted) and not self._opening:
            self._turn.reach(self._now_ms)
            self._turn.interrupted = interrupted
        outcome = row.tool_use_result
        forked = isinstance(outcome, ToolOutcome) and outcome.status == "forked"
        for result in results:
            # A forked skill's run is in its subagent's transcript.
            if result.is_error or forked:
                self._asked_skills.pop(result.tool_use_id, None)
        if row.is_meta:
            self._paste(text)
        elif not (results or interrupted or row.is_compact_summary):
            self._opening = self._new_turn()
            command = _COMMAND.search(text) if text.startswith("<command-") else None
            self._command = command[1] if command else None

    def _paste(self, text: str) -> None:
        """The host's own text is a skill if it follows a slash command or opens a subagent."""
        body = None if self._turn else _SKILL_BODY.match(text) or _PRELOAD.search(text)
        skill = self._command or (body and body[1])
        if skill and self._opening and not text.startswith("<local-command"):
            self._opening.load(skill, self._opening.start_ms, pasted=True)
            self._pasted_tokens += estimate_tokens(text)
        self._command = None

    def _reply(self, row: Row, message: Message) -> Iterator[Turn]:
        if (fresh := self._call(row, message)) is None:
            return
        call = self._calls.get(fresh.id or "")
        if call is None:
            call = fresh
            yield from self._begin(row, call)
        elif (more_output := fresh.spend.output_tokens - call.spend.output_tokens) > 0:
            # A streamed message has several rows, and the early ones count only part of its output.
            call.spend.output_tokens += more_output
            call.spend.tokens += more_output
        for use in message.blocks("tool_use"):
            if not use.id or use.id not in self._tool_uses:
                self._tool_uses.add(use.id)
                call.spend.tool_calls += 1
                if use.name == "Skill" and isinstance(use.input, dict) and "skill" in use.input:
                    self._asked_skills[use.id] = str(use.input["skill"]).removeprefix("/")

    def _call(self, row: Row, message: Message) -> Call | None:
        if message.usage is None or message.model == _NO_MODEL:
            return None
        try:
            spend, hour_writes = read_usage(message.usage), hour_cache_write_tokens(message.usage)
        except ValueError:
            self._passed.unreadable_rows += 1
            return None
        spend.model_calls, spend.tokens = 1, spend.output_tokens
        name = message.id or row.request_id or row.uuid or f"{self._session} {self._now_ms}"
        model = clean_name(message.model) if message.model else None
        return Call(clean_name(name), self._now_ms, spend, model, None, hour_writes)

    def _begin(self, row: Row, call: Call) -> Iterator[Turn]:
        if len(self._calls) >= MAX_TURN_CALLS and self._turn and not self._opening:
            self._opening = self._new_turn()
            self._opening.load(self._turn.stretches[-1].skill or "", self._now_ms)
        skills = list(self._asked_skills.values())
        self._asked_skills.clear()
        for skill in skills:
            assert self._turn
            self._turn.load(skill, self._turn.end_ms)
        if self._opening:
            yield from self._open(self._opening, row, call)
        assert self._turn
        if not skills:
            self._follow_attribution(self._turn, row.attribution_skill)
        self._attributed = row.attribution_skill
        call.spend.tokens += self._growth(call.spend)
        self._calls[call.id or ""] = call
        self._turn.add(call)

    def _open(self, turn: Turn, row: Row, call: Call) -> Iterator[Turn]:
        turn.key = turn_key(HOST, call.id, turn.start_ms)
        turn.workdir = row.cwd
        self._place(turn, row)
        if earlier := self._turn:
            earlier.next_start_ms = turn.start_ms
            turn.carried_skill = None if self._compacted else earlier.last_skill
            yield earlier
        self._turn, self._opening, self._command = turn, None, None
        self._attributed = row.attribution_skill if turn.stretches[-1].skill else None
        self._compacted = False
        self._calls.clear()
        self._tool_uses.clear()

    def _follow_attribution(self, turn: Turn, skill: str | None) -> None:
        """Catches loads that left no other trace. A subagent only repeats its parent's label."""
        if skill and skill != self._attributed and self._agent is None:
            turn.load(skill, turn.end_ms)

    def _growth(self, spend: Spend) -> int:
        """What the prompt gained, other than earlier output. A lane's first prompt is no growth."""
        previous, self._previous = self._previous, spend
        pasted_tokens, self._pasted_tokens = self._pasted_tokens, 0
        if previous is None:
            return pasted_tokens
        return max(0, spend.prompt_tokens - previous.prompt_tokens - previous.output_tokens)

    def _side_call(self, row: Row, attachment: Attachment) -> Iterator[Turn]:
        if attachment.sent:
            self._side_model = attachment.sent.model
        if attachment.came:
            attachment.came.model = self._side_model
            if call := self._call(row, attachment.came):
                turn = self._new_turn()
                turn.key, turn.next_start_ms = turn_key(HOST, call.id), call.at_ms + 1
                self._place(turn, row)
                turn.add(call)
                yield turn

    def _new_turn(self) -> Turn:
        return Turn("", HOST, "interactive", self._now_ms, self._now_ms)

    def _place(self, turn: Turn, row: Row) -> None:
        session = row.request_session_id or row.session_id or self._session
        agent = row.agent_id or self._agent
        turn.lane = clean_name(f"{HOST}:{session}/{agent}" if agent else f"{HOST}:{session}")
