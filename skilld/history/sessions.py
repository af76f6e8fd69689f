"""What a host's `history` module gives, and how its sessions become trees of turns."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Protocol

from skilld.history.counted import Counted
from skilld.history.reading import Skipped, clean_name, plausible
from skilld.history.steps import Prompt, Step
from skilld.history.turns import Cutter, Turn
from skilld.model import DEFAULT_PROFILE, Origin

MAX_DEPTH: Final = 32


@dataclass(slots=True, eq=False)
class Session:
    """One chat or one subagent. Its lane is `HOST:ID`, which must be the adapter's name for it."""

    id: str
    start_ms: int
    # Best a generator, since all sessions are listed before the first is read.
    steps: Iterable[Step] = ()
    # For a subagent, the id of the session that started it.
    parent: str | None = None
    profile: str = DEFAULT_PROFILE
    origin: Origin | None = None
    job: str | None = None
    workdir: str | None = None
    # The id of the chat that it is part of. By default, that of its topmost ancestor.
    conversation: str | None = None

    def turns(self, host: str, counted: Counted, skipped: Skipped) -> Iterator[Turn]:
        """A host that has only totals overrides this, to share out what is not yet counted."""

        def new_turn(prompt: Prompt) -> Turn:
            return Turn(
                clean_name(f"{host}:{self.id}"),
                self.profile,
                prompt.at_ms,
                origin=prompt.origin or self.origin,
                job=prompt.job or self.job,
                conversation=self.conversation and f"{host}:{self.conversation}",
                workdir=prompt.workdir or self.workdir,
            )

        for turn in Cutter(host, new_turn, skipped).turns(self.steps, plausible(self.start_ms)):
            counted.leave_out(turn)
            yield turn


class History(Protocol):
    """A host's `history` module."""

    def default_place(self) -> Path:
        """Where the host keeps its history, unless the user names a file or folder."""

    def sessions(self, place: Path, skipped: Skipped) -> Iterable[Session]:
        """In any order. Of those that began together, the original comes before its copies."""


def turn_trees(
    sessions: list[Session], turns_of: Callable[[Session], Iterable[Turn]]
) -> Iterator[Turn]:
    """The turns of each chat, oldest chat first, with those of the subagents that they started."""
    unread = dict.fromkeys(sorted(sessions, key=lambda session: session.start_ms))
    ids = {session.id for session in sessions}
    children: defaultdict[str | None, deque[Session]] = defaultdict(deque)
    for session in unread:
        children[session.parent if session.parent in ids else None].append(session)

    def tree(session: Session, depth: int) -> Iterator[Turn]:
        if session not in unread:
            return
        del unread[session]
        waiting = children.pop(session.id, deque()) if depth < MAX_DEPTH else deque()
        for turn in turns_of(session):
            while waiting and waiting[0].start_ms < turn.next_start_ms and not turn.is_side:
                turn.subagents.append(tree(waiting.popleft(), depth + 1))
            yield turn

    for session in children.pop(None, ()):
        yield from tree(session, 0)
    # These are too deep, or their parent made no call, or they name each other as parents.
    for session in list(unread):
        yield from tree(session, 0)
