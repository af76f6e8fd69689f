"""The daemon as an operator uses it: typed replies, short names for runs, sentences for results."""

from collections.abc import Iterable
from typing import Any, Final, Protocol, Self, TypeVar

import msgspec

from skilld.cli.live import meters
from skilld.client.connection import Connection, UnknownRun
from skilld.errors import SkilldError, UsageError
from skilld.model import Answer
from skilld.protocol.status import Explanation, Figures, RunStatus, Status
from skilld.text import NO_SKILL

MAX_CANDIDATES: Final = 8
MAX_ID_CHARS: Final = 512

Reply = TypeVar("Reply")


class Named(Protocol):
    @property
    def run(self) -> str: ...
    @property
    def skill(self) -> str | None: ...
    @property
    def profile(self) -> str: ...


class NoSuchRun(SkilldError):
    pass


def title(run: Named) -> str:
    return f"{run.skill} (run {run.run})" if run.skill else f"run {run.run} {NO_SKILL}"


def short_id(run_id: str) -> str:
    return run_id.rpartition("-")[2]


def names_id(word: str, run_id: str) -> bool:
    """Whether the word is the id or its tail, as `42` is of `9a8ecfbe91-42` and `2` is not."""
    return run_id == word or run_id.endswith(word if "-" in word else f"-{word}")


def run_word(text: str) -> str:
    """What was typed for a run, without the `#` that `top` puts before an id."""
    word = text.strip()
    if not 0 < len(word) <= MAX_ID_CHARS:
        raise UsageError("name a run by its id, the id's last number, or its skill")
    word = word.encode(errors="replace").decode()
    return word[1:] if word[0] == "#" and word[1:].isdigit() else word


def ambiguous(word: str, candidates: Iterable[Named]) -> UsageError:
    lines = [f"  {c.run}  {c.skill or NO_SKILL}, profile {c.profile}" for c in candidates]
    heading = f"`{word}` matches {len(lines):,} runs. Name one by its id:"
    more = ["  ..."] if len(lines) > MAX_CANDIDATES else []
    return UsageError("\n".join([heading, *lines[:MAX_CANDIDATES], *more]))


def typed(reply: object, kind: type[Reply]) -> Reply:
    try:
        return msgspec.convert(reply, kind)
    except msgspec.ValidationError as error:
        raise SkilldError(
            f"cannot read the daemon's reply ({error}). Restart it, so that both are one version."
        ) from None


class Remote:
    """An operator's connection. It connects at once, or raises `DaemonUnavailable`."""

    def __init__(self, socket: str | None) -> None:
        self.connection = Connection(socket)
        self._live: list[RunStatus] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def call(self, kind: type[Reply], method: str, **params: Any) -> Reply:
        return typed(self.connection.call(method, **params), kind)

    def status(self) -> Status:
        return self.call(Status, "status")

    def explain(self, run_id: str) -> Explanation | None:
        try:
            return self.call(Explanation, "explain", run=run_id)
        except UnknownRun:
            return None

    def find(self, word: str) -> Explanation:
        """The run with this whole id, or the one live run that has it as a tail or a skill."""
        if found := self.explain(word):
            return found
        if self._live is None:
            self._live = self.status().runs
        matches = [run for run in self._live if names_id(word, run.run) or run.skill == word]
        if len(matches) > 1:
            raise ambiguous(word, matches)
        if matches and (found := self.explain(matches[0].run)):
            return found
        raise NoSuchRun(
            f"no live run matches `{word}`. `skilld ps` lists them, and `skilld why` finds one "
            "that has ended."
        )

    def live(self, word: str) -> RunStatus:
        found = self.find(word)
        if found.live is None:
            assert found.record is not None
            raise SkilldError(f"{title(found.record)} has already ended: {found.record.outcome}.")
        return found.live

    def kill(self, run: RunStatus) -> str:
        if self.call(Answer, "kill", run=run.run).state == "done":
            return f"Stopped {title(run)}. It has ended."
        if run.stopped:
            return f"{title(run)} was already stopped ({run.reason}). So is everything under it."
        return f"Stopped {title(run)} and everything under it. It hears at its next call."

    def renice(self, run: RunStatus, priority: int) -> str:
        self.call(Answer, "renice", run=run.run, priority=priority)
        now = self.live(run.run)
        sentence = f"{title(run)}: priority {run.priority} is now {now.priority}."
        if now.effective_priority > now.priority:
            sentence += f" It runs at {now.effective_priority} while more urgent work waits on it."
        return sentence

    def extend(self, run: RunStatus, amounts: Figures) -> str:
        check_extendable(run, amounts)
        self.call(Answer, "extend", run=run.run, **meters.parameters(amounts))
        now = self.live(run.run)
        check_extendable(now, {})
        limits = ", ".join(meters.used_of(f, now.used[f], now.limits[f]) for f in amounts)
        return f"Extended {title(run)}. It has used {limits}."


def check_extendable(run: RunStatus, amounts: Figures) -> None:
    if run.stopped:
        raise SkilldError(
            f"{title(run)} is already stopped ({run.reason}), and more budget cannot undo that. "
            "Raise the skill's budget for its next run."
        )
    if not run.limits:
        raise SkilldError(f"{title(run)} has no limits of its own, so there is nothing to extend.")
    if missing := [meters.METERS[field].noun for field in amounts if field not in run.limits]:
        flags = ", ".join(meters.METERS[field].flag for field in run.limits)
        raise SkilldError(
            f"{title(run)} has no limit on {' or '.join(missing)}, so nothing was changed. "
            f"It can take {flags}."
        )
