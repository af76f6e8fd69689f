"""A scripted agent. It uses the client as any agent would, and shows what it is told."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import Any

import trio

from skilld import figures
from skilld.client import AsyncClient, AsyncRun, Stopped
from skilld.demo.screen import Screen

MODEL = "scripted"
SYSTEM_PROMPT_TOKENS = 12_000
# The time to read a row, when somebody is watching.
BEAT_SECONDS = 0.2


class Agent:
    """One conversation in one profile."""

    def __init__(self, client: AsyncClient, screen: Screen, profile: str) -> None:
        self.waiting = trio.Event()
        self._waited = False
        self._client = client
        self._screen = screen
        self._profile = profile
        self._skills: list[str] = []
        self._prompt_tokens = SYSTEM_PROMPT_TOKENS
        self._cached_tokens = 0

    @asynccontextmanager
    async def skill(self, name: str) -> AsyncIterator[AsyncRun]:
        """Run a skill. A refusal or a stop is shown, then raised."""
        self._skills.append(name)
        run = self._client.run(name, profile=self._profile, on_wait=self._told_to_wait)
        with ExitStack() as ending:
            try:
                async with run:
                    await self._go("started")
                    yield run
                    await self._screen.floor.acquire()
                    ending.callback(self._screen.floor.release)
            except Stopped as stop:
                await self.say("stop", stop.message)
                raise
            finally:
                if run.record:
                    self._show("done", _summary(run.record))
                self._skills.pop()

    async def use_tool(self, run: AsyncRun, tool: str) -> None:
        await run.checkpoint(tool)
        await self._go(f"tool call: {tool}")

    async def ask_model(self, run: AsyncRun, output_tokens: int, draft: str | None = None) -> None:
        """One model call, which resends the whole conversation as a real one does."""
        await run.checkpoint(model=MODEL)
        await self._go(f"model call: {output_tokens:,} tokens written")
        run.partial = draft
        usage = {
            "input_tokens": self._prompt_tokens - self._cached_tokens,
            "cache_read_input_tokens": self._cached_tokens,
            "output_tokens": output_tokens,
        }
        self._cached_tokens = self._prompt_tokens
        self._prompt_tokens += output_tokens
        await run.charge(usage=usage, model=MODEL)

    async def say(self, word: str, text: str) -> None:
        async with self._screen.floor:
            self._show(word, text)
        if self._screen.is_watched:
            await trio.sleep(BEAT_SECONDS * (1 if word == "go" else 4))

    async def _go(self, text: str) -> None:
        if self._waited:
            self._waited, text = False, f"the wait is over; {text}"
        await self.say("go", text)

    def _told_to_wait(self, message: str) -> None:
        self._show("wait", message)
        self._waited = True
        self.waiting.set()

    def _show(self, word: str, text: str) -> None:
        indent = "  " * (len(self._skills) - 1)
        self._screen.row(self._profile, indent + self._skills[-1], word, text)


def _summary(record: dict[str, Any]) -> str:
    parts = [record["outcome"]]
    if record["tokens"]:
        parts.append(f"{record['tokens']:,} tokens")
    if record.get("cost_usd"):
        parts.append(figures.dollars(record["cost_usd"]))
    if record.get("preemptions"):
        parts.append(f"preemptions: {record['preemptions']}")
    return ", ".join(parts)
