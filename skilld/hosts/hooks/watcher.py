"""The watcher: one small process for each conversation at work, for what happens between hooks.

No hook fires when a person interrupts a turn, and none can tell whether another hook will send a
turn back to work. The transcript does say so, and the watcher then frees the turn's slot and locks.
It also hands in usage that trails the hooks, renews leases, and spares the hooks their start-up by
answering for them. It leaves when no turn is open.
"""

from __future__ import annotations

import gc
import os

from .reception import Reception
from .session import is_alive

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .adapter import Adapter
    from .session import Session

LOOK_SECONDS = 0.25
LOOKS_PER_RENEWAL = 20
MAX_INHERITED_FILES = 256
MAX_PID_DIGITS = 20


def ensure(session: Session, adapter: Adapter) -> None:
    if not is_alive(session.data.get("watcher")):
        try:
            session.data["watcher"] = _start(session, adapter)
        except (OSError, ValueError):
            return  # The next hook tries again.


def _start(session: Session, adapter: Adapter) -> int:
    """Forks twice, since an interrupt kills a waiting hook together with its children."""
    source, sink = os.pipe()
    if child := os.fork():
        os.close(sink)
        os.waitpid(child, 0)
        with open(source, "rb", buffering=0) as pipe:
            return int(pipe.read(MAX_PID_DIGITS))
    try:
        if pid := os.fork():
            os.write(sink, b"%d" % pid)
        else:
            _detach()
            with Reception(adapter, session.folder, session.data["pid"]) as reception:
                _watch(session.reopened(), adapter, reception)
    finally:
        os._exit(0)


def _detach() -> None:
    """The host waits for a hook's output to close."""
    os.setsid()
    os.chdir("/")
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    gc.freeze()  # Inherited garbage would close its files again, when their numbers are reused.
    os.closerange(3, MAX_INHERITED_FILES)


def _watch(session: Session, adapter: Adapter, reception: Reception) -> None:
    with session:  # It was forked before its hook began the turn, which a `detach` must still end.
        looks = 0
    while True:
        reception.serve(LOOK_SECONDS)
        looks += 1
        if not os.path.exists(os.path.dirname(session.path)):
            adapter.lane(session).end_all()  # Detached, so no hook will end these turns.
        if not os.path.exists(session.path):
            return
        with session:
            if "pid" not in session.data:
                session.forget()  # It ended just now, and opening its file made another.
            if session.data.get("watcher") != os.getpid():
                return
            session.data["watcher"] = None  # So that it is replaced, should it fail.
            if not _look(session, adapter, must_renew=looks % LOOKS_PER_RENEWAL == 0):
                return
            session.data["watcher"] = os.getpid()


def _look(session: Session, adapter: Adapter, must_renew: bool) -> bool:
    """Returns whether to go on."""
    if not is_alive(session.data["pid"]):
        adapter.lane(session).end_all()
        return False
    is_needed = adapter.look(session)
    for lane in adapter.lane.all(session):
        if lane.is_open:
            lane.collect()
        if lane.is_open and (must_renew or lane.entry["turn"]["reports"]):
            lane.turn.poll()
    return is_needed or any(lane.is_open for lane in adapter.lane.all(session))
