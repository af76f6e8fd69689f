"""The client for trio and asyncio. Each method is that of `blocking.py`, awaited."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, Unpack

from .async_connection import AsyncConnection
from .base import BaseClient, BaseRun, RunOptions, StrPath, TurnOptions, outcome_of
from .decision import Decision
from .failures import DaemonUnavailable, RequestError
from .link import Link, Request, Steps, T
from .loops import Loop, running_loop
from .turn_base import BaseTurn, Outcome, Patience


class AsyncClient(BaseClient):
    """Governs skills from trio or asyncio. Tasks may share one."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def run(self, skill: str | None, **options: Unpack[RunOptions]) -> AsyncRun:
        """An `async with` block that is one run of `skill`, and a child of any block around it."""
        return AsyncRun(self._link, skill, **options)

    def turn(self, **options: Unpack[TurnOptions]) -> AsyncTurn:
        return AsyncTurn(self._link, self._turn_state(options))

    async def call(self, method: str, /, **params: Any) -> Any:
        loop, link = running_loop(), self._link
        connection = await AsyncConnection.open(loop, link.path, link.timeout_seconds)
        try:
            return await connection.call(loop, method, params)
        finally:
            connection.close()


class AsyncRun(BaseRun):
    """Cancelling a task in the block, or one that waits to enter it, ends the run `cancelled`."""

    _loop: Loop

    async def __aenter__(self) -> AsyncRun:
        self._loop = running_loop()
        steps = self._start()
        try:
            await drive(self._link, steps)
        except BaseException as error:
            await self._clean_up(self._finish(error))
            raise
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        await self._clean_up(self._finish(error))

    async def checkpoint(
        self,
        tool: str | None = None,
        *,
        reserve: int | None = None,
        model: str | None = None,
        provider: str | None = None,
        context_tokens: int | None = None,
    ) -> None:
        steps = self._checkpoint(
            tool=tool,
            reserve=reserve,
            model=model,
            provider=provider,
            context_tokens=context_tokens,
        )
        await drive(self._link, steps)

    async def charge(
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
        # The call was paid for whether or not the task has been cancelled since.
        with self._loop.shield():
            await drive(
                self._link,
                self._charge(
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
                ),
            )

    async def sleep(self, seconds: float) -> None:
        await drive(self._link, self._requests.sleep(seconds))

    @asynccontextmanager
    async def lock(self, *paths: StrPath) -> AsyncIterator[None]:
        names = [os.fspath(path) for path in paths]
        try:
            await drive(self._link, self._requests.acquire(names))
            yield
        finally:
            await self._clean_up(self._requests.release(names))

    @asynccontextmanager
    async def approval(self) -> AsyncIterator[None]:
        try:
            await drive(self._link, self._requests.approval(True))
            yield
        finally:
            await self._clean_up(self._requests.approval(False))

    async def _clean_up(self, steps: Steps[None]) -> None:
        with self._loop.shield():
            await drive(self._link, steps)


class AsyncTurn(BaseTurn):
    """Cancelling a task in the block ends the turn `cancelled`."""

    async def __aenter__(self) -> AsyncTurn:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        await self.end(outcome_of(error) or self.outcome)

    async def before_model(
        self,
        model: str | None = None,
        provider: str | None = None,
        context_tokens: int | None = None,
        *,
        reserve: int | None = None,
        key: str | None = None,
        wait: Patience = True,
    ) -> Decision:
        call = {"model": model, "provider": provider, "context_tokens": context_tokens}
        return await drive(self._link, self._before_model(key, wait, **call, reserve=reserve))

    async def before_tool(
        self,
        tool: str | None,
        *,
        load: str | None = None,
        load_path: str | None = None,
        key: str | None = None,
        wait: Patience = True,
    ) -> Decision:
        return await drive(self._link, self._before_tool(tool, load, load_path, key, wait))

    async def poll(
        self, *, idle: bool = False, approval: bool | None = None, wait: Patience = True
    ) -> Decision:
        return await drive(self._link, self._poll(idle, approval, wait))

    async def quota(
        self, provider: str, window: str, used_percent: float, resets_in_ms: int
    ) -> None:
        reading = {"used_percent": used_percent, "resets_in_ms": max(resets_in_ms, 0)}
        await drive(self._link, self._quota(provider=provider, window=window, **reading))

    async def end(self, outcome: Outcome = "ok") -> None:
        with running_loop().shield():
            await drive(self._link, self._end(outcome))


async def drive(link: Link, steps: Steps[T]) -> T:
    """Carry out each step, and return what the last one leads to."""
    try:
        step = next(steps)
        while True:
            try:
                result = await _take(link, step)
            except (DaemonUnavailable, RequestError) as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as end:
        value: T = end.value
        return value
    finally:
        steps.close()


async def _take(link: Link, step: Request | float) -> Any:
    if not isinstance(step, tuple):
        return await running_loop().sleep(step)
    own, method, params = step
    connection: AsyncConnection = link.borrow(own) or await _connect(link)
    try:
        return await connection.call(running_loop(), method, params)
    finally:
        own.append(connection)


async def _connect(link: Link) -> AsyncConnection:
    connection = await AsyncConnection.open(running_loop(), link.path, link.timeout_seconds)
    try:
        link.leases.greeted(await connection.hello(running_loop()))
    except BaseException:
        connection.close()
        raise
    return connection
