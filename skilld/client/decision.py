"""What an agent is to do about one call, and the words that go with it."""

from __future__ import annotations

from typing import Any, Literal

Verdict = Literal["go", "wait", "refuse", "wrap_up", "stop"]


class Decision:
    """`verdict` is one of:

    - `go`: make the call. Before a model call, add `text` to the prompt if there is any.
    - `wait`: only for a caller that chose not to wait. Ask again with the same `key`.
    - `refuse`: do not make this call, and give the model `text` as its result. The turn goes on.
    - `wrap_up`: make this model call with `text` added and no tools, then end the turn.
    - `stop`: make no call. A tool's result is `text`; in place of a model's reply, show `marker`.
    """

    __slots__ = ("budget_field", "cycle", "marker", "message", "reason", "text", "verdict")

    def __init__(self, reply: dict[str, Any]) -> None:
        self.verdict: Verdict = reply["verdict"]
        self.reason: str = reply.get("reason", "")
        self.message: str = reply.get("message", "")
        self.marker: str = reply.get("marker", "")
        self.text: str = reply.get("text", "")
        self.budget_field: str | None = reply.get("budget_field")
        self.cycle: tuple[str, ...] = tuple(reply.get("cycle", ()))

    def __repr__(self) -> str:
        return f"Decision({self.verdict!r}, {self.reason!r}, {self.message!r})"


def without_daemon(verdict: Verdict, cause: str) -> dict[str, Any]:
    """The reply that the client gives in the daemon's place."""
    marker = f"[skilld: unavailable] {cause}"
    words = {"message": cause, "marker": marker, "text": f"{marker} This call was not made."}
    return {"verdict": verdict, "reason": "unavailable", **words}
