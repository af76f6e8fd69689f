"""The requests that steer runs, caps and the ledger."""

from typing import Annotated

from msgspec import Meta

from skilld.model import Origin, Record
from skilld.protocol.base import Amount, Count, Name, Params
from skilld.protocol.runs import OfRun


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
