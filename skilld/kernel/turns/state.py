"""A turn and its parts, as the journal keeps them."""

from typing import Final

from msgspec import Struct

from skilld.kernel.amounts import Amounts
from skilld.kernel.events import NO_MANIFEST, Admit
from skilld.kernel.run import Stop
from skilld.model import Manifest, Origin, TurnAnswer

MAX_NOTES: Final = 16
MAX_REMEMBERED_SKILLS: Final = 256


class Skill(Struct, frozen=True, omit_defaults=True, gc=False):
    """A skill as the catalog knows it. `writes_to` holds absolute paths."""

    name: str
    manifest: Manifest = NO_MANIFEST
    dependency_cycle: tuple[str, ...] | None = None
    # Set if the host put the body in the prompt, so that the turn cannot go on without it.
    pasted_tokens: int | None = None


class Place(Struct, frozen=True, omit_defaults=True, gc=False):
    """Where a turn runs, and whose work it is. `docs/protocol.md` describes each field."""

    lane: str | None = None
    host: str | None = None
    profile: str | None = None
    origin: Origin | None = None
    job: str | None = None
    conversation: str | None = None
    workdir: str | None = None
    project: str | None = None
    carried_skill: str | None = None
    caller: str | None = None
    detached: bool = False
    fork: bool = False


def admit_event(place: Place, skill: Skill | None = None) -> Admit:
    """The event that admits a root there. A caller adds what relates it to other runs."""
    return Admit(
        skill.name if skill else None,
        skill.manifest if skill else NO_MANIFEST,
        place.profile,
        place.origin,
        place.lane,
        place.workdir,
        carried_skill=place.carried_skill,
        dependency_cycle=skill.dependency_cycle if skill else None,
        host=place.host,
        job=place.job,
        conversation=place.conversation,
        project=place.project,
    )


class Frame(Struct, eq=False, omit_defaults=True, gc=False):
    skill: Skill | None = None
    # Its latest run, which may have ended.
    run: str | None = None
    # The model has asked for the body, and has yet to get it.
    is_withheld: bool = False

    @property
    def name(self) -> str:
        return "" if self.skill is None else self.skill.name

    @property
    def is_pasted(self) -> bool:
        return self.skill is not None and self.skill.pasted_tokens is not None


class ModelCall(Struct, omit_defaults=True, gc=False):
    """A call that was let through, and the run that pays for it however late its usage comes."""

    key: str | None
    run: str
    is_reported: bool = False


class Turn(Struct, eq=False, omit_defaults=True, gc=False):
    id: str
    place: Place
    frames: list[Frame]
    round: int = 0
    # Its adapter ended it, or a new turn took its lane. Only a later round opens it again.
    is_ended: bool = False
    # By frame, what earlier runs drew. A frame's next run goes on from there.
    drawn: dict[str, Amounts] = {}
    calls: list[ModelCall] = []

    stop: Stop | None = None
    has_work: bool = False
    has_wrapped_up: bool = False
    # The model that it last asked for costs nothing.
    is_free: bool = False

    # By skill, the refusals of loads that have yet to be asked for again.
    refusals: dict[str, Stop] = {}
    deferred: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # The last answer that is given only once, with its request's key, in case it was lost.
    said: tuple[str, TurnAnswer] | None = None

    def frame(self, name: str) -> Frame | None:
        return next((frame for frame in self.frames if frame.name == name), None)

    def awaits(self, skill: str) -> bool:
        """Whether the model has asked for the skill, and has yet to get it or its refusal."""
        frame = self.frame(skill)
        return skill in self.refusals or (frame is not None and frame.is_withheld)

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < MAX_NOTES:
            self.notes += (text,)

    def offer_again(self, deferred: tuple[str, ...]) -> None:
        for skill in deferred:
            self.note(f'The skill "{skill}" was deferred. You may load it now, if you need it.')

    def remember_drawn(self, name: str, drawn: Amounts) -> None:
        self.drawn[name] = drawn
        if len(self.drawn) > MAX_REMEMBERED_SKILLS:
            del self.drawn[next(name for name in self.drawn if name)]
