"""What an adapter says of a turn. Each request is answered by a `TurnAnswer`."""

from msgspec import Struct, field

from skilld.kernel.amounts import Amounts
from skilld.kernel.events import Call, Event, Price, Result
from skilld.kernel.turns.state import Place, Skill
from skilld.model import Outcome


class Statement(Struct, gc=False):
    """Enough to admit the turn, its skills and its ancestors, should the kernel lack them."""

    id: str
    place: Place = Place()
    round: int = 0
    skills: tuple[Skill, ...] = ()
    parent: "Statement | None" = None


class Report(Struct, kw_only=True, gc=False):
    """Something that has happened already, `after_ms` into the turn."""

    key: str | None = None
    after_ms: int = 0


class Used(Report):
    """A model call's spend. `asked` is the key of the request that let it through."""

    call: Call
    asked: str | None = None
    retry_after_ms: int | None = None


class Returned(Report):
    result: Result


class CalledTool(Report):
    """A tool call that was made without the daemon's word."""

    tool: str = ""


class Loaded(Report):
    """A skill that was pasted, or whose body the model got without the daemon's word."""

    skill: Skill


class Done(Report):
    """The model is done with the active skill."""

    outcome: Outcome = "ok"


class TurnEvent(Event, kw_only=True):
    turn: Statement
    reports: tuple[Report, ...] = ()
    key: str | None = None


class AskModel(TurnEvent, kw_only=True):
    reserve: Amounts = field(default_factory=dict)
    provider: str | None = None
    model: str | None = None
    price: Price = "paid"


class AskTool(TurnEvent, kw_only=True):
    """Without `tool` no call is counted, for a host that learns of a load after its tool ran."""

    tool: str | None = None
    load: Skill | None = None


class PollTurn(TurnEvent, kw_only=True):
    # Nothing is in flight, so this is a safe point.
    idle: bool = False
    approval: bool | None = None


class EndTurn(TurnEvent, kw_only=True):
    """Admits nothing: work that the kernel never saw is only recorded.

    Without `outcome` the turn goes on, and these reports were spooled in case its host dies.
    """

    outcome: Outcome | None = "ok"
    t: str = ""
    wall_ms: int = 0
    # The kinds of cap window that still hold the time `t`, if not all of them.
    periods: tuple[str, ...] | None = None
