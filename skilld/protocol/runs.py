"""The requests that agents and scripts make for a run."""

from typing import Any, Literal

from skilld.model import Origin
from skilld.protocol.base import (
    MAX_PARTIAL_BYTES,
    Amount,
    Count,
    Name,
    Params,
    Paths,
    PathText,
    Pid,
    Text,
    WaitMs,
)


class Placed(Params, kw_only=True):
    """Where some work runs, and whose it is."""

    lane: Name | None = None
    host: Name | None = None
    profile: Name | None = None
    origin: Origin | None = None
    job: Name | None = None
    conversation: Name | None = None
    workdir: PathText | None = None
    carried_skill: Name | None = None


class Admit(Placed, kw_only=True):
    skill: Name | None
    parent: Name | None = None
    follows: bool = False
    detached: bool = False
    tied: bool = False
    pid: Pid | None = None
    load: bool = False
    pasted_tokens: Count | None = None
    key: Name | None = None
    wait_ms: WaitMs = 0


class Resolve(Placed, kw_only=True):
    skill: Name
    parent: Name | None = None


class OfRun(Params):
    run: Name


class Checkpoint(OfRun):
    tool: Text | None = None
    reserve: Count | None = None
    model: Text | None = None
    provider: Text | None = None
    context_tokens: Count = 0
    key: Name | None = None
    wait_ms: WaitMs = 0


class ModelUse(Params, kw_only=True):
    tokens: Count | None = None
    usage: dict[str, Any] | None = None
    model: Text | None = None
    asked_model: Text | None = None
    provider: Text | None = None
    cost_usd: Amount | None = None
    host_cost_usd: Amount | None = None
    context_tokens: Count = 0
    subscription: bool = False
    estimated: bool = False
    retry_after_ms: Count | None = None


class ToolResult(Params, kw_only=True):
    fingerprint: Text
    shape: Text | None = None
    arguments: Text | None = None
    failed: bool = False
    duration_ms: Count = 0


class Call(ModelUse, kw_only=True):
    fingerprint: Text | None = None
    shape: Text | None = None
    arguments: Text | None = None
    failed: bool = False
    duration_ms: Count = 0
    key: Name | None = None


class Charge(Call, kw_only=True):
    run: Name


class SpooledCall(Call, kw_only=True):
    run: Name | None = None


class Backfill(Placed, kw_only=True):
    key: Name
    skill: Name | None = None
    t: Text | None = None
    wall_ms: Count = 0
    tool_calls: Count = 0
    calls: tuple[SpooledCall, ...] = ()
    run: Name | None = None
    # Spool files outlive the client that wrote them, so their lines are a stored format.
    v: Literal[1] = 1


class Renew(OfRun):
    approval: bool | None = None
    pid: Pid | None = None
    wait_ms: WaitMs = 0


class Locks(OfRun):
    paths: Paths
    wait_ms: WaitMs = 0


class Finish(OfRun):
    outcome: Literal["ok", "error", "cancelled"] = "ok"
    partial: str | None = None
    # Accepted so that a client may put a key on every request; `finish` needs none.
    key: Name | None = None

    def __post_init__(self) -> None:
        if self.partial is not None and len(self.partial.encode()) > MAX_PARTIAL_BYTES:
            raise ValueError(f"`partial` is over {MAX_PARTIAL_BYTES:,} bytes")
