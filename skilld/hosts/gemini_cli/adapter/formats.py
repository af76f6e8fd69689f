"""What Gemini CLI's rows and results mean, for the hooks and for an import alike."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....client.turn_base import Outcome
    from ...hooks.session import Json

PROVIDER = "google"
SHELL = "run_shell_command"
LOAD = "activate_skill"
_COUNTERS = {
    "promptTokenCount": "input",
    "cachedContentTokenCount": "cached",
    "toolUsePromptTokenCount": "tool",
    "candidatesTokenCount": "output",
    "thoughtsTokenCount": "thoughts",
}


def usage_of(counts: Json) -> Json:
    """A row's counters, in the shape of the API that they came from."""
    return {name: int(counts.get(short) or 0) for name, short in _COUNTERS.items()}


def new_tokens(usage: Json, chat: Json) -> int:
    """A call's output, and what its prompt has gained. `chat` keeps its transcript's `length`.

    The daemon would compare a subagent's prompt with its parent's, since they share a lane.
    """
    prompt = usage["promptTokenCount"] + usage["toolUsePromptTokenCount"]
    output: int = usage["candidatesTokenCount"] + usage["thoughtsTokenCount"]
    growth: int = max(prompt - chat.get("length", prompt), 0)
    chat["length"] = prompt + output
    return growth + output


def ending_of(kind: object, content: object) -> Outcome | None:
    """On a terminal, only a row tells that a turn has failed or was interrupted."""
    if kind == "error" and str(content).startswith("[API Error"):
        return "error"
    return "cancelled" if (kind, content) == ("info", "Request cancelled.") else None


def without_caption(arguments: object) -> object:
    """A model rewords the caption as it repeats itself."""
    if not isinstance(arguments, dict):
        return arguments
    return {name: value for name, value in arguments.items() if name != "description"}


def result_of(tool: str, content: object) -> tuple[object, bool]:
    """A result without what differs for each process, and whether it is a failed command's."""
    if tool != SHELL or not isinstance(content, str):
        return content, False
    text = content.rpartition("\nProcess Group PGID: ")[0] or content
    return text, any(line.startswith("Exit Code: ") for line in text.splitlines()[-3:])
