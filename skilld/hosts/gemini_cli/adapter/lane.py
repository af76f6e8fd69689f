"""A Gemini CLI conversation, whose one lane holds its subagents' work too.

Its entry also holds:

    subagents     a cursor for each subagent's transcript, by the file's name
    is_told       whether the person has been shown this turn's stop

Each cursor also has the `id` of its latest call, and the `length` of its conversation.

That the next model call has been let through already is kept in a file of its own, the *pass*. The
shell of the `BeforeModel` hook uses it up by emptying it, and then starts no Python.
"""

from __future__ import annotations

import os
from contextlib import suppress

from ...hooks.lane import Lane
from ...hooks.transcript import follow, size_of
from .formats import PROVIDER, ending_of, new_tokens, usage_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....client.turn_base import Outcome
    from ...hooks.session import Json

_SIGNS = (b'"tokens":{', b'"type":"info"', b'"type":"error"')


def pass_name(conversation: str, pid: object) -> str:
    """Within skilld's folder."""
    return f"sessions/{conversation}.{pid}.pass"


class Chat(Lane):
    @property
    def has_pass(self) -> bool:
        return size_of(self._pass) > 0

    def give_pass(self) -> None:
        with open(self._pass, "wb") as file:
            file.write(b"\n")

    def withdraw_pass(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._pass)

    def end(self, outcome: Outcome) -> None:
        self.withdraw_pass()
        super().end(outcome)

    def read(self, is_settled: bool) -> Outcome | None:
        own, cursors = self.entry["cursor"], self.entry.setdefault("subagents", {})
        for name, path in self._subagents().items():
            self._read(path, cursors.setdefault(name, {"offset": 0, "since": own["since"]}))
        return self._read(self.path, own)

    def skip_to_end(self) -> None:
        super().skip_to_end()
        since, paths = self.entry["cursor"]["since"], self._subagents().items()
        self.entry["subagents"] = {n: {"offset": size_of(p), "since": since} for n, p in paths}

    @property
    def _pass(self) -> str:
        session = self.session
        return os.path.join(session.folder, pass_name(session.name, session.data["pid"]))

    def _subagents(self) -> dict[str, str]:
        folder = os.path.join(os.path.dirname(self.path), self.session.id)
        try:
            return {name: os.path.join(folder, name) for name in os.listdir(folder)}
        except OSError:
            return {}

    def _read(self, path: str, cursor: Json) -> Outcome | None:
        """A message is written again each time that one of its tool calls advances."""
        outcomes: list[Outcome | None] = [None]

        def take(row: Json) -> None:
            at = row["timestamp"]
            if at < max(cursor["since"], cursor.get("latest", "")) or row["id"] == cursor.get("id"):
                return
            if row["type"] == "gemini":
                usage = usage_of(row["tokens"])
                cursor.update(latest=at, id=row["id"])
                call = {"model": row.get("model"), "tokens": new_tokens(usage, cursor)}
                self.charge(at, row["id"], usage, cursor["length"], provider=PROVIDER, **call)
            elif at > self.entry.get("called", ""):
                outcomes.append(ending_of(row["type"], row["content"]) or outcomes[-1])

        follow(path, cursor, _SIGNS, take)
        return outcomes[-1]

    def _expects_usage(self) -> bool:
        return bool(self.entry["asked"])
