"""What a subscriber asks for and is sent. `docs/protocol.md` describes each field."""

from typing import Annotated

from msgspec import Meta, Struct

from skilld.model import Record
from skilld.protocol import Params
from skilld.protocol.status import CapStatus, Subtree

MIN_INTERVAL_MS = 50
MAX_INTERVAL_MS = 60_000


class Subscribe(Params):
    interval_ms: Annotated[int, Meta(ge=MIN_INTERVAL_MS, le=MAX_INTERVAL_MS)] = 1000


class CostCentre(Struct, gc=False):
    skill: str | None
    runs: int
    tokens: int
    cost_usd: float | None
    unpriced: bool
    estimated: bool = False


class Today(Struct):
    """The runs that ended today, and the live ones."""

    total: CostCentre
    dearest: list[CostCentre]


class Summary(Struct):
    """Closes a frame, whose live runs came before it in slices."""

    mode: str
    slots: int | None
    slots_in_use: int
    caps: list[CapStatus]
    endings: list[Record]
    # None until the ledger has been read.
    today: Today | None
    problems: list[str]
    # By the id of a root among `endings`.
    below_endings: dict[str, Subtree] = {}
