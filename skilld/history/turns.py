"""Cuts a session's steps into turns, which hold no text."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Final

from skilld.client.hashes import tool_hashes
from skilld.history.reading import NEVER_MS, Skipped, clean_name, plausible
from skilld.history.steps import (
    Compaction,
    Interruption,
    Load,
    ModelCall,
    Prompt,
    Step,
    ToolCall,
    ToolResult,
)
from skilld.kernel.events import Result
from skilld.model import Origin
from skilld.pricing.usage import read_usage

KEY_PREFIX: Final = "import-"
# A longer turn is cut in two, so that memory does not grow with a transcript.
MAX_TURN_CALLS: Final = 20_000


class HashedResult(Step):
    result: Result


@dataclass
class Turn:
    lane: str
    profile: str
    start_ms: int
    # The same in every import, and in every copy of the conversation.
    key: str = ""
    end_ms: int = 0
    next_start_ms: int = NEVER_MS
    origin: Origin | None = None
    job: str | None = None
    conversation: str | None = None
    workdir: str | None = None
    carried: Load | None = None
    is_interrupted: bool = False
    is_estimated: bool = False
    # Something else has counted it, so it is played only for the sake of what follows.
    is_counted: bool = False
    steps: list[Step] = field(default_factory=list)
    # The turns of each subagent that it started.
    subagents: "list[Iterable[Turn]]" = field(default_factory=list)
    # By id, the latest reply's tool calls. Each is kept whole until its result comes.
    _tools: dict[str, ToolCall | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.end_ms = max(self.end_ms, self.start_ms)

    @property
    def calls(self) -> list[ModelCall]:
        return [step for step in self.steps if isinstance(step, ModelCall)]

    @property
    def is_side(self) -> bool:
        """Whether it only holds calls that the host made for itself."""
        calls = self.calls
        return bool(calls) and all(call.is_side for call in calls)

    @property
    def last_load(self) -> Load | None:
        return next((step for step in reversed(self.steps) if isinstance(step, Load)), None)

    def add(self, step: Step) -> None:
        self.end_ms = max(self.end_ms, step.at_ms)
        match step:
            case ToolCall() if not (step.id and step.id in self._tools):
                self._tools[step.id] = step
                self.steps.append(ToolCall(step.at_ms, step.id, clean_name(step.name)))
            case ToolResult() if call := self._tools.get(step.id):
                self._tools[step.id], self.is_interrupted = None, False
                self.steps.append(HashedResult(step.at_ms, _hashed(call, step)))
            case Interruption():
                self.is_interrupted = True
            case ModelCall():
                # Some providers number the tool calls of each reply afresh.
                self._tools.clear()
                self.steps.append(step)
            case Load():
                self.steps.append(step)

    def drop_calls(self, is_dropped: Callable[[ModelCall], bool] = lambda _: True) -> int:
        """Forget model calls, with the tool calls that they asked for. Returns how many."""
        kept, count, is_dropping = [], 0, False
        for step in self.steps:
            if isinstance(step, ModelCall):
                is_dropping = is_dropped(step)
                count += is_dropping
            if isinstance(step, Load) or not is_dropping:
                kept.append(step)
        self.steps = kept
        return count


def turn_key(*parts: object) -> str:
    return f"{KEY_PREFIX}{hashlib.sha256(repr(parts).encode()).hexdigest()[:20]}"


class Cutter:
    """Finds the turns of one session. `new_turn` makes the one that a prompt would begin.

    A prompt opens a turn only when a new call follows it: many prompts are local commands, and one
    typed while the model streams lands between the rows of a single reply.
    """

    def __init__(self, host: str, new_turn: Callable[[Prompt], Turn], skipped: Skipped) -> None:
        self._host, self._new_turn, self._skipped = host, new_turn, skipped
        self._turn: Turn | None = None
        self._calls: dict[str, ModelCall] = {}
        self._is_compacted = False

    def turns(self, steps: Iterable[Step], start_ms: int) -> Iterator[Turn]:
        prompt = Prompt(start_ms)
        opening: Turn | None = self._new_turn(prompt)
        for step in steps:
            step.at_ms = plausible(step.at_ms)
            if isinstance(step, Prompt):
                prompt, opening = step, self._new_turn(step)
            elif isinstance(step, Compaction):
                self._is_compacted = True
            elif not isinstance(step, ModelCall):
                is_opening = opening and isinstance(step, Load | Interruption)
                if turn := opening if is_opening else self._turn:
                    turn.add(step)
            elif not self._is_new(step):
                continue
            elif step.is_side:
                yield self._side_turn(prompt, step)
            else:
                opening = opening or self._sequel(prompt, step)
                if opening:
                    yield from self._open(opening, step)
                assert self._turn
                self._turn.add(step)
                self._calls[step.id], opening = step, None
        if self._turn:
            yield self._turn

    def _is_new(self, call: ModelCall) -> bool:
        """A streamed reply has several rows, and the early ones count only part of its output."""
        call.id, call.model = clean_name(call.id), call.model and clean_name(call.model)
        call.provider = call.provider and clean_name(call.provider)
        try:
            output_tokens = read_usage(call.usage).output_tokens
        except ValueError:
            self._skipped.unreadable_rows += 1
            return False
        earlier = self._calls.get(call.id)
        if earlier and output_tokens >= read_usage(earlier.usage).output_tokens:
            earlier.usage, earlier.host_cost_usd = call.usage, call.host_cost_usd
        return earlier is None

    def _open(self, turn: Turn, call: ModelCall) -> Iterator[Turn]:
        self._name(turn, call, turn.start_ms)
        turn.is_interrupted = False
        if earlier := self._turn:
            earlier.next_start_ms = turn.start_ms
            turn.carried = None if self._is_compacted else earlier.last_load or earlier.carried
            yield earlier
        self._turn, self._calls, self._is_compacted = turn, {}, False

    def _sequel(self, prompt: Prompt, call: ModelCall) -> Turn | None:
        if self._turn is None or len(self._calls) < MAX_TURN_CALLS:
            return None
        turn = self._turn_at(prompt, call)
        if load := self._turn.last_load:
            turn.add(Load(call.at_ms, load.skill, load.path))
        return turn

    def _side_turn(self, prompt: Prompt, call: ModelCall) -> Turn:
        turn = self._turn_at(prompt, call)
        self._name(turn, call)
        turn.next_start_ms = call.at_ms + 1
        turn.add(call)
        return turn

    def _turn_at(self, prompt: Prompt, call: ModelCall) -> Turn:
        return self._new_turn(Prompt(call.at_ms, prompt.workdir, prompt.origin, prompt.job))

    def _name(self, turn: Turn, first: ModelCall, *more: object) -> None:
        turn.key = turn_key(self._host, first.id, *more)
        if first.session:
            turn.lane = clean_name(f"{self._host}:{first.session}")


def _hashed(call: ToolCall, answer: ToolResult) -> Result:
    try:
        hashes = tool_hashes(call.name, call.arguments, answer.result)
    except RecursionError:
        hashes = tool_hashes(call.name, call.id, None)
    return Result(**hashes, failed=answer.failed, duration_ms=max(0, answer.at_ms - call.at_ms))
