"""The requests of the turn methods. `docs/protocol.md` describes each field."""

from typing import Annotated, Final, Literal

from msgspec import Meta

from skilld.protocol import (
    Count,
    ModelUse,
    Name,
    Params,
    PathText,
    Pid,
    Placed,
    Text,
    ToolResult,
    WaitMs,
)

MAX_ANCESTORS: Final = 32
MAX_SKILLS: Final = 256
MAX_REPORTS: Final = 1000
# A typical step of an agent. The model's maximum would block a cap that has plenty of room.
RESERVE_TOKENS: Final = 500

Outcome = Literal["ok", "error", "cancelled"]


class StatedSkill(Params):
    name: Name
    pasted: bool = False


class Statement(Placed, kw_only=True):
    id: Name
    round: Count = 0
    parent: "Statement | None" = None
    caller: Name | None = None
    detached: bool = False
    fork: bool = False
    pid: Pid | None = None
    tied: bool = False
    skills: Annotated[tuple[StatedSkill, ...], Meta(max_length=MAX_SKILLS)] = ()

    def __post_init__(self) -> None:
        above, levels = self.parent, 0
        while above is not None:
            if above.id == self.id:
                raise ValueError("a turn cannot be its own ancestor")
            above, levels = above.parent, levels + 1
        if levels > MAX_ANCESTORS:
            raise ValueError(f"a turn may state {MAX_ANCESTORS} ancestors")


class UsageReport(ModelUse, tag="usage", tag_field="kind", kw_only=True):
    key: Name | None = None
    after_ms: Count = 0
    asked: Name | None = None
    side: bool = False


class ResultReport(ToolResult, tag="result", tag_field="kind", kw_only=True):
    key: Name | None = None
    after_ms: Count = 0


class _Report(Params, tag_field="kind", kw_only=True):
    key: Name | None = None
    after_ms: Count = 0


class ToolReport(_Report, tag="tool"):
    tool: Text = ""


class LoadReport(_Report, tag="load"):
    skill: Name | None = None
    path: PathText | None = None
    pasted_tokens: Count | None = None


class DoneReport(_Report, tag="done"):
    outcome: Outcome = "ok"


Report = UsageReport | ResultReport | ToolReport | LoadReport | DoneReport


class OfTurn(Params, kw_only=True):
    turn: Statement
    reports: Annotated[tuple[Report, ...], Meta(max_length=MAX_REPORTS)] = ()


class Ask(OfTurn, kw_only=True):
    key: Name | None = None
    wait_ms: WaitMs = 0


class Model(Ask, kw_only=True):
    model: Text | None = None
    provider: Text | None = None
    context_tokens: Count = 0
    reserve: Count = RESERVE_TOKENS


class Tool(Ask, kw_only=True):
    tool: Text | None = None
    load: Name | None = None
    load_path: PathText | None = None


class Poll(Ask, kw_only=True):
    idle: bool = False
    approval: bool | None = None


class End(OfTurn, kw_only=True):
    outcome: Outcome | None = "ok"
    t: Text | None = None
    wall_ms: Count = 0
    # A spooled line is these parameters, so they are a stored format.
    v: Literal[1] = 1
