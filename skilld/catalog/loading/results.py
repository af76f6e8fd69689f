"""What `plan` and `activate` return. `docs/protocol.md` describes each field."""

from typing import Literal

from msgspec import Struct

from skilld.model import Tier

Load = Literal["body", "line", "hidden"]
Reason = Literal[
    "meta",
    "transport",
    "tools",
    "dependency",
    "command",
    "match",
    "activated",
    "listed",
    "new",
    "tier_budget",
    "cycle",
    "index_budget",
    "explicit_only",
    "manual_only",
    "other_transport",
    "no_tools",
    "missing_tool",
]
Refusal = Literal["stale_capability", "context_budget", "explicit_only", "not_found", "cycle"]


class Entry(Struct, frozen=True, omit_defaults=True, gc=False):
    """One skill's place in a prompt."""

    name: str
    tier: Tier
    load: Load
    reason: Reason
    path: str
    estimated_tokens: int
    line: str | None = None
    # A body that no prompt asked for, and so belongs with the system text.
    always: bool = False
    would_load: Load | None = None


class Absent(Struct, frozen=True, gc=False):
    path: str
    reason: str


class Plan(Struct, omit_defaults=True, gc=False):
    skills: list[Entry]
    left_out: list[Absent]
    matches: list[str]
    warnings: list[str]
    prompt: str | None = None
    max_index_tokens: int | None = None
    is_plain: bool = False
    may_defer: bool = False


class Body(Struct, frozen=True, gc=False):
    name: str
    body: str


class Activation(Struct, omit_defaults=True, gc=False):
    verdict: Literal["go", "stop"]
    skill: str | None = None
    body: str | None = None
    dependencies: list[Body] | None = None
    reason: Refusal | None = None
    message: str | None = None
    cycle: tuple[str, ...] | None = None
    warning: str | None = None
    would_stop: Refusal | None = None
