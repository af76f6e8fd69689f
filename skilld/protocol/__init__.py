"""The wire's messages and limits. `docs/protocol.md` describes each method."""

from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Raw, Struct

from skilld.model import Origin, Record

PROTOCOL: Final = 1
# What has been added to that protocol, for `hello`.
FEATURES: Final = ("turns", "progress", "quota", "pause")
MAX_LINE_BYTES: Final = 1024 * 1024
MAX_PARTIAL_BYTES: Final = 64 * 1024
MAX_WAIT_MS: Final = 24 * 60 * 60 * 1000

NOT_JSON: Final = -32700
INVALID_REQUEST: Final = -32600
UNKNOWN_METHOD: Final = -32601
INVALID_PARAMS: Final = -32602
INTERNAL_ERROR: Final = -32603
UNKNOWN_RUN: Final = -32001
UNAVAILABLE: Final = -32002

Name = Annotated[str, Meta(min_length=1, max_length=512)]
Text = Annotated[str, Meta(max_length=512)]
PathText = Annotated[str, Meta(min_length=1, max_length=4096)]
Paths = Annotated[tuple[PathText, ...], Meta(max_length=256)]
Count = Annotated[int, Meta(ge=0, le=10**12)]
Amount = Annotated[float, Meta(ge=0, le=10**6)]
WaitMs = Annotated[int, Meta(ge=0, le=MAX_WAIT_MS)]
Pid = Annotated[int, Meta(ge=1, le=2**31 - 1)]


class ProtocolError(Exception):
    """A request that gets an error for its reply, and changes nothing."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Envelope(Struct, gc=False):
    """A request whose parameters are still text. One without `id` gets no reply."""

    jsonrpc: Literal["2.0"]
    method: str
    id: Raw = Raw()
    params: Raw = Raw(b"{}")


class Params(Struct, forbid_unknown_fields=True, gc=False):
    pass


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


class Renice(OfRun):
    priority: Annotated[int, Meta(ge=0, le=100)]


class Extend(OfRun):
    tokens: Count | None = None
    tool_calls: Count | None = None
    model_calls: Count | None = None
    billed_tokens: Count | None = None
    wall_seconds: Amount | None = None
    cost_usd: Amount | None = None


class AdjustCap(Params):
    name: Name
    each: Name | None = None
    reset: bool = False
    model_calls: Count | None = None
    tokens: Count | None = None
    billed_tokens: Count | None = None
    cost_usd: Amount | None = None


class Pause(Params):
    origin: Origin | None = None
    profile: Name | None = None
    job: Name | None = None


class Quota(Params):
    provider: Name
    window: Name
    # A provider may report a window that is overdrawn.
    used_percent: Annotated[float, Meta(ge=0, le=1000)]
    resets_in_ms: Count


class Import(Params):
    records: tuple[Record, ...]
