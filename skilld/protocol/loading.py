"""The requests of `plan` and `activate`. `docs/protocol.md` describes each field."""

from typing import Annotated

from msgspec import Meta

from skilld.protocol.base import (
    Name,
    Params,
    PathText,
    Text,
    WaitMs,
)

Names = Annotated[tuple[Name, ...], Meta(max_length=4096)]


class OfLane(Params, kw_only=True):
    lane: Name
    host: Name | None = None
    profile: Name | None = None
    workdir: PathText | None = None
    loaded: Names | None = None
    wait_ms: WaitMs = 4000

    def __post_init__(self) -> None:
        if self.workdir is not None and (self.workdir[0] != "/" or "\0" in self.workdir):
            raise ValueError("`workdir` must be an absolute path")


class PlanParams(OfLane, kw_only=True):
    transport: Text | None = None
    tools: Names | None = None
    prompt: str | None = None


class ActivateParams(OfLane, kw_only=True):
    skill: Name
    explicit: bool = False
