"""The blocking client."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Unpack

from .base import BaseClient, BaseRun, RunOptions, StrPath, TurnOptions, outcome_of
from .connection import Connection
from .decision import Decision
from .failures import DaemonUnavailable, RequestError
from .link import Link, Request, Steps, T
from .turn_base import BaseTurn, Outcome, Patience


class Client(BaseClient):
    """Governs skills from ordinary code. Threads may share one."""

    def run(self, skill: str | None, **options: Unpack[RunOptions]) -> Run:
        """A `with` block that is one run of `skill`, and a child of any block around it."""
        return Run(self._link, skill, **options)

    def turn(self, **options: Unpack[TurnOptions]) -> Turn:
        """A `with` block that is one turn of an agent. `docs/client.md` shows its use."""
        return Turn(self._link, self._turn_state(options))

    def call(self, method: str, /, **params: Any) -> Any:
        """Any request of the protocol, on a connection of its own. Raises if the daemon is away."""
        with Connection(self._link.path, self._link.timeout_seconds) as connection:
            return connection.call(method, **params)


class Run(BaseRun):
    """Entering waits for the run's turn and locks. It and each method raise `Stopped` on a stop."""

    def __enter__(self) -> Run:
        steps = self._start()
        try:
            drive(self._link, steps)
        except BaseException as error:
            drive(self._link, self._finish(error))
            raise
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        drive(self._link, self._finish(error))

    def checkpoint(
        self,
        tool: str | None = None,
        *,
        reserve: int | None = None,
        model: str | None = None,
        provider: str | None = None,
        context_tokens: int | None = None,
    ) -> None:
        """Wait for leave to call a tool, or a model (`reserve` or `model`), or only to go on."""
        steps = self._checkpoint(
            tool=tool,
            reserve=reserve,
            model=model,
            provider=provider,
            context_tokens=context_tokens,
        )
        drive(self._link, steps)

    def charge(
        self,
        tokens: int | None = None,
        *,
        usage: object = None,
        model: str | None = None,
        provider: str | None = None,
        cost_usd: float | None = None,
        estimated: bool | None = None,
        fingerprint: str | None = None,
        retry_after_ms: int | None = None,
        shape: str | None = None,
        arguments: str | None = None,
        failed: bool | None = None,
        duration_ms: int | None = None,
        host_cost_usd: float | None = None,
        context_tokens: int | None = None,
        subscription: bool | None = None,
        asked_model: str | None = None,
    ) -> None:
        """Record a call's spend: a count of `tokens`, or the provider's own `usage`."""
        steps = self._charge(
            usage,
            tokens=tokens,
            model=model,
            provider=provider,
            cost_usd=cost_usd,
            estimated=estimated,
            fingerprint=fingerprint,
            retry_after_ms=retry_after_ms,
            shape=shape,
            arguments=arguments,
            failed=failed,
            duration_ms=duration_ms,
            host_cost_usd=host_cost_usd,
            context_tokens=context_tokens,
            subscription=subscription,
            asked_model=asked_model,
        )
        drive(self._link, steps)

    def sleep(self, seconds: float) -> None:
        """Like `time.sleep`, but raises `Stopped` the moment that the run is stopped."""
        drive(self._link, self._requests.sleep(seconds))

    @contextmanager
    def lock(self, *paths: StrPath) -> Iterator[None]:
        """Hold `paths`, beyond the skill's `writes_to`, for the length of a block."""
        names = [os.fspath(path) for path in paths]
        try:
            drive(self._link, self._requests.acquire(names))
            yield
        finally:
            drive(self._link, self._requests.release(names))

    @contextmanager
    def approval(self) -> Iterator[None]:
        """Stop the wall clock while a person is asked."""
        try:
            drive(self._link, self._requests.approval(True))
            yield
        finally:
            drive(self._link, self._requests.approval(False))


class Turn(BaseTurn):
    """Asks before each call, and is told after it. Each ask waits as `wait` says."""

    def __enter__(self) -> Turn:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.end(outcome_of(error) or self.outcome)

    def before_model(
        self,
        model: str | None = None,
        provider: str | None = None,
        context_tokens: int | None = None,
        *,
        reserve: int | None = None,
        key: str | None = None,
        wait: Patience = True,
    ) -> Decision:
        """Answers `go`, `stop`, or once in a stopped turn, `wrap_up`."""
        call = {"model": model, "provider": provider, "context_tokens": context_tokens}
        return drive(self._link, self._before_model(key, wait, **call, reserve=reserve))

    def before_tool(
        self,
        tool: str | None,
        *,
        load: str | None = None,
        load_path: str | None = None,
        key: str | None = None,
        wait: Patience = True,
    ) -> Decision:
        """Answers `go` or `stop`, and for a load also `refuse`. Without `tool`, counts no call."""
        return drive(self._link, self._before_tool(tool, load, load_path, key, wait))

    def poll(
        self, *, idle: bool = False, approval: bool | None = None, wait: Patience = True
    ) -> Decision:
        """Send what is unsent. With `idle` nothing is in flight, so it may have to wait."""
        return drive(self._link, self._poll(idle, approval, wait))

    def quota(self, provider: str, window: str, used_percent: float, resets_in_ms: int) -> None:
        """Pass on how full a subscription's window is, as the provider last said."""
        reading = {"used_percent": used_percent, "resets_in_ms": max(resets_in_ms, 0)}
        drive(self._link, self._quota(provider=provider, window=window, **reading))

    def end(self, outcome: Outcome = "ok") -> None:
        """End the turn's runs. It may be repeated, to hand in usage that came late."""
        drive(self._link, self._end(outcome))


def drive(link: Link, steps: Steps[T]) -> T:
    """Carry out each step, and return what the last one leads to."""
    try:
        step = next(steps)
        while True:
            try:
                result = _take(link, step)
            except (DaemonUnavailable, RequestError) as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as end:
        value: T = end.value
        return value
    finally:
        steps.close()


def _take(link: Link, step: Request | float) -> Any:
    if not isinstance(step, tuple):
        return time.sleep(step)
    own, method, params = step
    connection: Connection = link.borrow(own) or _connect(link)
    try:
        return connection.call(method, **params)
    finally:
        own.append(connection)


def _connect(link: Link) -> Connection:
    connection = Connection(link.path, link.timeout_seconds)
    try:
        link.leases.greeted(connection.hello())
    except BaseException:
        connection.close()
        raise
    return connection
