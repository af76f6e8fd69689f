"""The requests of one run, from admission to finish, as steps with no socket I/O.

A run keeps its connections to itself. If it cannot be finished, closing them frees its locks
and touches no other run.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from time import monotonic, time
from typing import Any, TypeAlias

from .failures import DaemonGone, DaemonUnavailable, RequestError, Stopped, UnknownRun
from .link import RETRY_SECONDS, Json, Link, Steps, close_all
from .shell_calls import ShellCall
from .spool import given, new_key
from .turn_base import BaseTurn
from .turn_state import place_from_environment
from .unsent import Unsent

HOLD_MS = 1000
# Enough for a restart, then a run that was lost during it, then the request itself.
ATTEMPTS = 3
MAX_PARTIAL_BYTES = 64_000

_PERMITS = ("admit", "checkpoint", "acquire")
# How the child of a turn hears that its agent has moved on.
_LET_GO = ("finished", "parent_ended")
_INHERITED = ("host", "profile", "origin", "job", "workdir")

Caller: TypeAlias = "RunRequests | BaseTurn | ShellCall | str | None"


class RunRequests:
    """A turn's child that outlasts the agent's call is in the background, and goes on alone."""

    def __init__(
        self,
        link: Link,
        admission: Json,
        parent: Caller,
        on_wait: Callable[[str], object] | None,
    ) -> None:
        self.link = link
        self.id: str | None = None
        self.stop: Json | None = None
        self.record: Json | None = None
        self.warnings: list[str] = []
        self.partials: list[Json] = []
        self.ended = self.read = False
        self._admission = admission
        self._root_admission = {**admission, **place_from_environment(), **given(admission)}
        self._parent = parent
        self._on_wait = on_wait
        self._key = new_key()
        self._serials = count()
        self._connections: list[Any] = []
        self._runs_under_a_turn: set[str] = set()
        self._tied = False
        self._began = False
        self._paths: list[str] = []
        self._lacks_locks = False
        self._unreleased: set[str] = set()
        self._unsent = Unsent(link, {**self._root_admission, **self.place})
        self._started = monotonic()

    @property
    def place(self) -> Json:
        """What work under the run takes from it, as far as the client knows."""
        stated, above = self._admission, self._parent
        if isinstance(above, RunRequests):
            stated = {**above.place, **given(stated)}
        elif isinstance(above, BaseTurn):
            stated = {**above.state["turn"], **given(stated)}
        elif above is None:
            stated = self._root_admission
        return given({name: stated.get(name) for name in _INHERITED})

    def start(self) -> Steps[None]:
        yield from self._permit("admit", {})
        self.link.leases.keep(self)

    def checkpoint(self, params: Json) -> Steps[None]:
        params["key"] = self._next_key()
        if not (yield from self._permit("checkpoint", params)) and params["tool"] is not None:
            self._unsent.tool_calls += 1

    def charge(self, params: Json) -> Steps[None]:
        params["key"] = self._next_key()
        try:
            yield from self._ask("charge", params)
        except (DaemonUnavailable, UnknownRun) as error:
            # The money is spent, so even a client that fails closed keeps the record of it.
            self._unsent.add({**params, "run": self.id, "retry_after_ms": None})
            if isinstance(error, DaemonUnavailable) and not self.link.fail_closed:
                self.link.failed(error)
        if self.ended:
            self._unsent.flush()
            self.link.give_back(self._connections)
        else:
            self._raise_if_stopped()

    def acquire(self, paths: list[str]) -> Steps[None]:
        try:
            if not (yield from self._permit("acquire", {"paths": paths})):
                self._lacks_locks = True
        finally:
            self._paths += paths  # Even a request that was given up has to be withdrawn.

    def release(self, paths: list[str]) -> Steps[None]:
        for path in paths:
            self._paths.remove(path)
        self._unreleased.update(paths)  # Sent ahead of the next request that gets through.
        yield from self._tell("renew", {})

    def approval(self, awaited: bool) -> Steps[None]:
        yield from self._tell("renew", {"approval": awaited})

    def sleep(self, seconds: float) -> Steps[None]:
        deadline = monotonic() + seconds
        while not (self.stop or self.ended) and (left := deadline - monotonic()) > 0:
            hold_ms = int(min(left * 1000 + 1, HOLD_MS))
            until = monotonic() + min(left, RETRY_SECONDS)
            yield from self._tell("renew", {"wait_ms": hold_ms})
            if not self.stop and (pause := until - monotonic()) > 0:
                yield pause
        self._raise_if_stopped()

    def finish(self, outcome: str, partial: str | None) -> Steps[None]:
        self.ended = True
        self.link.leases.forget(self)
        wall_ms = None if self.id else round((monotonic() - self._started) * 1000)
        try:
            if self.id and not self.read:
                yield from self._deliver({"run": self.id, "outcome": outcome, **_fitted(partial)})
        finally:
            (self.link.give_back if self.record else close_all)(self._connections)
            if self._began or self._unsent.calls:
                self._unsent.flush(wall_ms)

    def renewal(self) -> tuple[str, Json] | None:
        """The request with which the lease thread speaks for the run."""
        return ("renew", {"run": self.id}) if self.id else None

    def hear(self, answer: Json) -> None:
        """Keep what the daemon says only once, whichever request it came with."""
        if "warning" in answer:
            self.warnings.append(answer["warning"])
        if "partials" in answer:
            self.partials += answer["partials"]
        if answer["verdict"] == "stop" and not self._is_interruption(answer):
            self.stop = self.stop or answer

    def _is_interruption(self, answer: Json) -> bool:
        """Whether a stop says nothing against the work, which then gets a new run."""
        is_of_a_turn = answer.get("run") in self._runs_under_a_turn
        return answer.get("reason") in ("lost", *(_LET_GO if is_of_a_turn else ()))

    def _next_key(self) -> str:
        return f"{self._key[:8]}.{next(self._serials)}"

    def _raise_if_stopped(self) -> None:
        if self.stop:
            raise Stopped(self.stop)

    def _permit(self, method: str, params: Json) -> Steps[bool]:
        """Wait for `go`. False means that the work goes on without the daemon's word."""
        self._raise_if_stopped()
        if self.ended:
            raise RequestError("this run has ended: its `with` block is over")
        try:
            answer = yield from self._ask(method, params)
            if answer["verdict"] == "wait":
                again = ("checkpoint", {}) if method == "admit" else (method, params)
                yield from self._wait(answer, *again)
            if self._lacks_locks and self._paths:
                held = {"paths": list(self._paths)}
                yield from self._wait((yield from self._ask("acquire", held)), "acquire", held)
            self._lacks_locks = False
        except DaemonUnavailable as error:
            if self.link.fail_closed:
                raise
            self.link.failed(error)
            self._began = True
            return False
        self._raise_if_stopped()
        self._began = True
        return True

    def _wait(self, answer: Json, method: str, params: Json) -> Steps[None]:
        told, hold_ms, heard = None, HOLD_MS, time()
        while answer["verdict"] == "wait":
            if self._on_wait and answer.get("reason") != told:
                told = answer.get("reason")
                self._on_wait(answer.get("message", ""))
            try:
                answer = yield from self._ask(method, {**params, "wait_ms": hold_ms})
                hold_ms, heard = HOLD_MS, time()
            except DaemonUnavailable:
                if not self.link.sits_out(heard):
                    raise
                hold_ms = 0  # A daemon with no room to hold a request can still answer one.
                yield RETRY_SECONDS

    def _tell(self, method: str, params: Json) -> Steps[None]:
        """A request that the work does not depend on."""
        if self.id is None or self.stop or self.ended:
            return
        try:
            yield from self._ask(method, params)
        except (DaemonUnavailable, UnknownRun):
            return

    def _ask(self, method: str, params: Json) -> Steps[Json]:
        """Make one request, first mending whatever a restart or a lost lease has undone."""
        self.link.check_not_resting()
        for _ in range(ATTEMPTS):
            key = self._key
            try:
                answer = yield from self._attempt(method, params)
            except DaemonGone:
                self._disconnect()
                continue
            except UnknownRun:
                if self.stop or self.ended:
                    raise
                self._start_over(key)
                continue
            self.link.recovered()
            if not self._is_interruption(answer) or self.stop or self.ended:
                return answer
            if answer["reason"] in _LET_GO:
                yield self._connections, "finish", {"run": answer["run"], "outcome": "cancelled"}
                self._parent = None
            self._start_over(key)
            if method == "charge":  # A late charge is recorded, and must not be made twice.
                return answer
        raise DaemonUnavailable(f"the daemon at {self.link.path} keeps dropping this run.")

    def _attempt(self, method: str, params: Json) -> Steps[Json]:
        if not (self._tied or self.stop or self.ended):
            answer = yield from self._admit(may_wait=method in _PERMITS)
            if method == "admit" or self.id is None:
                return answer
        if self.id is None:
            raise UnknownRun("the run ended before the daemon heard of it")
        if self._unsent or self._unreleased:
            yield from self._catch_up()
        reply: Json = yield self._connections, method, {**params, "run": self.id}
        self.hear(reply)
        return reply

    def _admit(self, may_wait: bool) -> Steps[Json]:
        """Admit the run, or tie it to a new connection: the key makes them the same request."""
        parent = yield from self._live_parent(may_wait)
        if self.id is None and isinstance(self._parent, BaseTurn) and self._parent.stop:
            self.stop = {**self._parent.state["stop"], "run": None}
            return self.stop
        params = {**self._admission, "parent": parent}
        agent = self._parent if isinstance(self._parent, BaseTurn | ShellCall) else None
        if parent is None:
            params = {**self._root_admission, "detached": None}
        elif agent is not None and not params["detached"]:
            # Commands in a pipeline must not take turns at one lane.
            params["lane"] = params["lane"] or f"shell:{self._key}"
            if (yield from self._is_among(agent.skills, params)):
                params["skill"] = None  # A skill that wraps its own script is no cycle.
        answer: Json = yield self._connections, "admit", {**params, "tied": True, "key": self._key}
        if parent and agent:
            self._runs_under_a_turn.add(answer["run"])
        if answer["run"] != self.id:
            self._lacks_locks = bool(self._paths)
        self.id, self._tied, self.read = answer["run"], True, answer.get("read", False)
        self.hear(answer)
        return answer

    def _is_among(self, skills: list[str], admission: Json) -> Steps[bool]:
        """Whether the run's skill is one of those, by any of its names."""
        name = admission["skill"]
        if name is not None and skills and name not in skills:
            place = {field: admission[field] for field in ("skill", "parent", "profile", "workdir")}
            name = (yield self._connections, "resolve", place)["skill"]
        return name in skills

    def _live_parent(self, may_wait: bool) -> Steps[str | None]:
        """A parent that is over makes this run a root, since a job may outlive its caller."""
        parent = self._parent
        if isinstance(parent, RunRequests):
            if parent.ended:
                return None
            answer = yield from parent._ask("renew", {})
            if answer["state"] == "queued":
                if not may_wait:
                    raise DaemonUnavailable("this run's parent is waiting to be admitted again.")
                yield from parent._wait(answer, "checkpoint", {})
            return parent.id
        if isinstance(parent, BaseTurn) and not (self.id or parent.state["has_ended"]):
            # The turn may not have asked anything yet, or may have skills that it has not told of.
            yield from parent._poll(may_wait, None, True)
        if isinstance(parent, BaseTurn | ShellCall):
            parent = parent.run
        if parent is None:
            return None
        try:
            answer = yield self._connections, "renew", {"run": parent}
        except UnknownRun:
            return None
        return None if answer.get("reason") in ("finished", "lost") else parent

    def _catch_up(self) -> Steps[None]:
        if paths := sorted(self._unreleased.difference(self._paths)):
            self.hear((yield self._connections, "release", {"run": self.id, "paths": paths}))
        self._unreleased.clear()
        for record in self._unsent.records(self.id):
            with suppress(RequestError):  # The spool has it too, and an old daemon takes no `run`.
                yield self._connections, "record", {**record, "run": self.id}
            self._unsent.forget(record)
        while call := self._unsent.take(self.id):
            call["run"] = self.id
            try:
                self.hear((yield self._connections, "charge", call))
            except BaseException as error:
                if type(error) is not RequestError:  # A malformed charge would fail for ever.
                    self._unsent.calls.insert(0, call)
                raise

    def _deliver(self, finish: Json) -> Steps[None]:
        for _ in range(2):
            try:
                self.record = yield self._connections, "finish", finish
                return
            except DaemonGone:
                self._disconnect()
            except UnknownRun:
                return
            except DaemonUnavailable:
                break
        self.link.leases.owe(finish["run"], "finish", finish)

    def _disconnect(self) -> None:
        self._tied = False
        close_all(self._connections)
        self.link.drop_spares()

    def _start_over(self, key: str) -> None:
        if key == self._key:  # Else another thread or task has done so.
            self.id, self._key, self._tied = None, new_key(), False
            self._started = monotonic()


def _fitted(partial: str | None) -> Json:
    """A partial result that is too long is cut, since refusing it would leave the run open."""
    if partial is None:
        return {}
    data = str(partial).encode(errors="replace")
    return {"partial": data[:MAX_PARTIAL_BYTES].decode(errors="ignore")}
