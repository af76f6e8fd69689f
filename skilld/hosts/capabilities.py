"""The words in which a host declares what skilld can enforce in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Literal

from skilld.hosts.install.home import Home

Strength = Literal["enforced", "advisory", "unseen"]


class Capability(Enum):
    """Each value is the label that `doctor` and the manual's table show."""

    REFUSE_TURN = "refuse a turn"
    HOLD_MODEL_CALL = "hold a model call"
    END_RUNAWAY = "end a runaway"
    WRAP_UP = "give a stopped turn one call to wrap up"
    INTERRUPT_REPLY = "interrupt a slow reply"
    DENY_TOOL = "deny a tool"
    USAGE = "count the usage of each call"
    SKILL_LOADS = "govern skill loads"
    SUBAGENTS = "govern subagents as children"
    ORIGIN_AND_JOB = "tell scheduled jobs from people"
    SHAPE_INDEX = "shape the skill index"
    WRITE_LOCKS = "keep writers apart"


@dataclass(frozen=True)
class Support:
    """How far one capability goes. `gap` is a sentence that says where it falls short."""

    strength: Strength
    gap: str = ""


def enforced(gap: str = "") -> Support:
    """The host does as skilld says, whatever the model wants."""
    return Support("enforced", gap)


def advisory(gap: str) -> Support:
    """It holds only while the model, or the operator, cooperates."""
    return Support("advisory", gap)


def unseen(gap: str) -> Support:
    """The host gives skilld no way to do it."""
    return Support("unseen", gap)


WRITERS_TAKE_TURNS = advisory(
    "Skills that declare a path in `writes_to` take turns, but any tool can write to it."
)
JOBS_NAME_THEMSELVES = advisory(
    "A scheduled job has to set `SKILLD_ORIGIN` and `SKILLD_JOB` itself."
)


@dataclass(frozen=True)
class Declaration:
    """`longest_wait_seconds` is how long the host lets a call be held; `None` is no limit.

    `read_lane` gives a lane's conversation and job, for ledger lines that name neither.
    `loads_bodies` is false for a host whose index is shaped only by hiding skills.
    """

    name: str
    title: str
    program: str
    home: Home
    versions_run: tuple[str, ...]
    longest_wait_seconds: int | None
    capabilities: Mapping[Capability, Support]
    read_lane: Callable[[str], tuple[str, str | None]] = lambda lane: (lane, None)
    loads_bodies: bool = True

    def __post_init__(self) -> None:
        if missing := [each.name for each in Capability if each not in self.capabilities]:
            raise ValueError(f"{self.title} does not declare {', '.join(missing)}")

    def enforces(self, capability: Capability) -> bool:
        return self.capabilities[capability].strength == "enforced"
