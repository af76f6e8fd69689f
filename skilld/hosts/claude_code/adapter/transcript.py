"""What Claude Code's transcripts say of usage, and of how a turn ended.

The cursor also holds:

    counted   the output reported so far for each of the latest messages
    open      the call whose rows may still be coming
    has_failed    whether the newest reply is an API error
    model     what the latest call outside the conversation was sent to
"""

from __future__ import annotations

from ....tokens import estimate_tokens
from ...hooks.transcript import follow

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....client.turn_base import Outcome
    from ...hooks.session import Json

MAX_REMEMBERED_MESSAGES = 16
MAX_NAME_CHARS = 200

INTERRUPTION = "[Request interrupted by user"
_SKILL_BODY = "Base directory for this skill: "
_SIGNS = (
    b'"usage"',
    b'"model_call"',
    b'"stop_hook_summary"',
    b'"hook_stopped_continuation"',
    b'"promptSubmitEnding"',
    INTERRUPTION.encode(),
    _SKILL_BODY.encode(),
)
# The model of replies that the host made up itself, such as an API error's text.
NO_MODEL = "<synthetic>"


class News:
    """What a transcript has gained since the last read.

    Attributes:
        calls: each has `key`, `at`, `model` and `usage`, and `is_rest` if it adds to another.
        preloaded: the skills that a subagent's definition put in its prompt.
        body_tokens: the length of the skill bodies that came before the first call.
        ending: when and how a turn last ended.
        sent_back_at: when a Stop hook last sent the model back to work.
    """

    def __init__(self, path: str, cursor: Json, is_settled: bool) -> None:
        self.calls: list[Json] = []
        self.preloaded: list[str] = []
        self.body_tokens = 0
        self.ending: tuple[str, Outcome | None] = ("", None)
        self.sent_back_at = ""
        self._cursor = cursor
        follow(path, cursor, _SIGNS, self._take)
        if is_settled:
            self._settle()

    def _take(self, row: Json) -> None:
        attachment = row.get("attachment") or {}
        if row["type"] == "assistant":
            self._take_call(row["message"], row)
        elif row["type"] == "user":
            self._take_text(row)
        elif row.get("subtype") == "stop_hook_summary":
            self._take_stop(row)
        elif attachment.get("type") == "model_call" and "sent" in attachment:
            self._cursor["model"] = attachment["sent"]["model"]
        elif attachment.get("type") == "model_call":
            reply = {"id": row["uuid"], "model": self._cursor.get("model"), **attachment["came"]}
            self._take_call(reply, row)
        elif attachment.get("type") == "hook_stopped_continuation" or row.get(
            "preventContinuation"
        ):
            self.ending = (str(row["timestamp"]), "cancelled")

    def _take_stop(self, row: Json) -> None:
        """The errors are the reasons of hooks that blocked, and of those that merely failed."""
        blocks = len(row.get("hookErrors") or ()) - len(row.get("failedHookErrorIndexes") or ())
        if (blocks or row.get("hookAdditionalContext")) and not row.get("preventedContinuation"):
            self.sent_back_at = str(row["timestamp"])
        else:
            self.ending = (str(row["timestamp"]), "ok")

    def _take_text(self, row: Json) -> None:
        content = row["message"]["content"]
        texts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
        if texts[0].startswith(INTERRUPTION):
            self.ending = (str(row["timestamp"]), "cancelled")
        elif row.get("isMeta") and "latest" not in self._cursor:
            self.body_tokens += sum(estimate_tokens(t) for t in texts if t.startswith(_SKILL_BODY))
            name = texts[0].partition("<command-name>")[2].partition("</command-name>")[0]
            if name and "<skill-format>" in texts[0]:
                self.preloaded.append(name)

    def _take_call(self, message: Json, row: Json) -> None:
        """A message has a row for each block, and an early one may count part of the output."""
        cursor, at, model = self._cursor, row["timestamp"], message.get("model")
        key, usage = str(message["id"])[:MAX_NAME_CHARS], {"input_tokens": 0, **message["usage"]}
        usage["output_tokens"] = int(usage.get("output_tokens") or 0)
        if cursor.get("open") and cursor["open"]["key"] != key:
            self._settle()
        if self.ending[1] == "ok":
            self.ending = ("", None)
        is_copy = at < cursor["since"]
        cursor.update(latest=at, has_failed=bool(row.get("isApiErrorMessage")) and not is_copy)
        if is_copy or model == NO_MODEL:
            return
        cursor["open"] = {"key": key, "at": at, "model": model, "usage": usage}
        if message.get("stop_reason"):
            self._settle()

    def _settle(self) -> None:
        call = self._cursor.pop("open", None)
        if call is None:
            return
        counted, output = self._cursor.setdefault("counted", {}), call["usage"]["output_tokens"]
        before = counted.get(call["key"])
        if before is not None and output <= before:
            return
        counted[call["key"]] = output
        if len(counted) > MAX_REMEMBERED_MESSAGES:
            del counted[next(iter(counted))]
        if before is not None:
            rest = {"input_tokens": 0, "output_tokens": output - before}
            rest["speed"] = call["usage"].get("speed")
            call.update(key=f"{call['key']}+{before}", usage=rest, is_rest=True)
        self.calls.append(call)
