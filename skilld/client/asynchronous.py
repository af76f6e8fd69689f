"""The client for trio and asyncio. Each method is that of `blocking.py`, awaited."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self, Unpack

from .async_connection import AsyncConnection
from .base import BaseClient, BaseRun
from .failures import DaemonUnavailable, RequestError
from .loops import Loop, running_loop

if TYPE_CHECKING:
    from .base import RunOptions, StrPath
    from .course import Request, Steps


class AsyncClient(BaseClient):
    """Governs skills from trio or asyncio. Tasks may share one."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def run(self, skill: str | None, **options: Unpack[RunOptions]) -> AsyncRun:
        """An `async with` block that is one run of `skill`, and a child of any block around it."""
        return AsyncRun(self._link, skill, **options)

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
            await self._drive(steps)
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
        await self._drive(steps)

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
    ) -> None:
        # The call was paid for whether or not the task has been cancelled since.
        with self._loop.shield():
            await self._drive(
                self._charge(
                    usage,
                    tokens=tokens,
                    model=model,
                    provider=provider,
                    cost_usd=cost_usd,
                    estimated=estimated,
                    fingerprint=fingerprint,
                    retry_after_ms=retry_after_ms,
                )
            )

    async def sleep(self, seconds: float) -> None:
        await self._drive(self._course.sleep(seconds))

    @asynccontextmanager
    async def lock(self, *paths: StrPath) -> AsyncIterator[None]:
        names = [os.fspath(path) for path in paths]
        try:
            await self._drive(self._course.acquire(names))
            yield
        finally:
            await self._clean_up(self._course.release(names))

    @asynccontextmanager
    async def approval(self) -> AsyncIterator[None]:
        try:
            await self._drive(self._course.approval(True))
            yield
        finally:
            await self._clean_up(self._course.approval(False))

    async def _clean_up(self, steps: Steps[None]) -> None:
        with self._loop.shield():
            await self._drive(steps)

    async def _drive(self, steps: Steps[None]) -> None:
        try:
            step = next(steps)
            while True:
                try:
                    result = await self._take(step)
                except (DaemonUnavailable, RequestError) as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(result)
        except StopIteration:
            return
        finally:
            steps.close()

    async def _take(self, step: Request | float) -> Any:
        if not isinstance(step, tuple):
            return await self._loop.sleep(step)
        own, method, params = step
        connection: AsyncConnection = self._link.borrow(own) or await self._connect()
        try:
            return await connection.call(self._loop, method, params)
        finally:
            own.append(connection)

    async def _connect(self) -> AsyncConnection:
        link = self._link
        connection = await AsyncConnection.open(self._loop, link.path, link.timeout_seconds)
        try:
            link.keeper.greeted(await connection.hello(self._loop))
        except BaseException:
            connection.close()
            raise
        return connection
