"""What a host's reader says happened in a session, in order. Times are Unix milliseconds."""

from typing import Any

from msgspec import Struct

from skilld.model import Origin


class Step(Struct, gc=False):
    at_ms: int


class Prompt(Step):
    """Begins a turn, if a new model call follows it. What it leaves out is the session's."""

    workdir: str | None = None
    origin: Origin | None = None
    job: str | None = None


class ModelCall(Step):
    """A model's reply. Rows with one `id` are one call, however many sessions repeat them."""

    id: str
    # The whole object, in a shape that `charge` reads. So are the fields down to `tokens`.
    usage: dict[str, Any]
    model: str | None = None
    provider: str | None = None
    host_cost_usd: float | None = None
    subscription: bool = False
    estimated: bool = False
    tokens: int | None = None
    # In place of `host_cost_usd`, where a host has only a total: see `spends.host_rate`.
    host_rate: float | None = None
    # The host made it for itself, as for a title or a compaction.
    is_side: bool = False
    # The session that made it, where that may not be the one that shows it.
    session: str | None = None


class ToolCall(Step):
    id: str
    name: str
    arguments: object = None


class ToolResult(Step):
    """Only its hashes are kept. A call that loaded a skill has a `Load` in place of this."""

    id: str
    result: object = None
    failed: bool = False


class Load(Step):
    """The model got a skill's body. A `path` counts only if it is a known skill's SKILL.md."""

    skill: str | None = None
    path: str | None = None
    # Set if the host put the body in the prompt.
    pasted_tokens: int | None = None


class Compaction(Step):
    """The conversation was summarized, so the next turn carries no skill."""


class Interruption(Step):
    """A person cut the turn short."""
