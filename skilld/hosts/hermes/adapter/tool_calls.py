"""Asks before each tool call, reports its result, and turns `skill_view` into a load."""

import json
import posixpath
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ....client.decision import Decision
from . import index_text, internals
from .formats import SKILL_DONE, tool_error
from .live import LiveTurn
from .results import judged, parsed

Json = dict[str, Any]
# Results of `skill_view` that the model did not get, by task and skill.
Withheld = dict[tuple[str, str], Any]

MAX_WITHHELD = 200
# The file that runs the code of `execute_code`, in older and in newer versions.
CODE_RUNNERS = ("script.py", "hermes_kernel_runner.py")


@dataclass
class ToolCall:
    live: LiveTurn
    tool: str
    arguments: Json
    run: Callable[[], Any]
    # Whether the model made the call, and not a script.
    is_models: bool

    def govern(self, withheld: Withheld) -> Any:
        """Returns the tool's result or a refusal."""
        turn = self.live.turn
        try:
            if self.tool == SKILL_DONE:
                result = self._skill_done()
            elif self.tool == "skill_view" and not (turn.stop or self.live.is_maintenance):
                result = self._skill_view(withheld)
            else:
                result = self._refusal(self._ask()) or self._reported(self.run)
        finally:
            self.live.hand_in_if_ended()
        if self.is_models and isinstance(result, str) and (notes := turn.take_notes()):
            return f"{result}\n\n{notes}"
        return result

    def _ask(self, load: str | None = None) -> Decision:
        """Hermes abandons a tool at its deadline. A model call has none, so a wait moves there."""
        patience = self.live.patience(internals.tool_deadline_seconds() / 4)
        return self.live.turn.before_tool(self.tool, load=load, wait=patience)

    def _refusal(self, decision: Decision) -> str | None:
        if decision.verdict == "go":
            return None
        plan = self.live.plan
        if decision.reason == "deferred" and plan and plan.edits.lists_skill_done:
            return tool_error(f"{decision.text} Call skill_done when the active skill is finished.")
        return tool_error(decision.text)

    def _reported(self, run: Callable[[], Any]) -> Any:
        started = time.monotonic()
        try:
            with self.live.awaiting(self._awaited_commands()):
                result = run()
        except Exception as error:
            self._report(tool_error(str(error)), started)
            raise
        self._report(result, started)
        return self.live.plan.screen(self.tool, result) if self.live.plan else result

    def _report(self, result: Any, started: float) -> None:
        hashed, failed = judged(result)
        # The time of a script's calls is part of the script's.
        duration_ms = round((time.monotonic() - started) * 1000) if self.is_models else 0
        self.live.turn.after_tool(
            self.tool, self.arguments, hashed, failed=failed, duration_ms=duration_ms
        )

    def _awaited_commands(self) -> tuple[str, ...]:
        if self.tool == "execute_code":
            return CODE_RUNNERS
        command = self.arguments.get("command")
        is_awaited = self.tool == "terminal" and not self.arguments.get("background")
        return (command,) if is_awaited and isinstance(command, str) else ()

    def _skill_view(self, withheld: Withheld) -> Any:
        """Hermes reads the skill first, so that one which is missing or disabled starts no run."""
        live, result = self.live, self.run()
        view, asked_as = parsed(result), self.arguments.get("name")
        file = posixpath.normpath(str(self.arguments.get("file_path") or "SKILL.md"))
        if file != "SKILL.md" or not view.get("success"):
            return self._refusal(self._ask()) or self._reported(lambda: result)
        skill = str(view.get("name") or asked_as)
        # Newer versions send a body only once, and do not know that it was withheld.
        earlier = withheld.pop((live.task_id, skill), result)
        result = earlier if view.get("dedup") else result
        barred, addendum = (
            live.plan.screen_view(skill, asked_as or skill) if live.plan else ("", "")
        )
        was_pruned = skill in live.turn.skills and skill not in live.in_context
        is_load = not (barred or was_pruned)
        refusal = self._refusal(self._ask(skill if is_load else None))
        refusal = refusal or (barred and tool_error(barred))
        if not is_load:
            self._report(refusal or result, time.monotonic())
        if refusal:
            withheld[live.task_id, skill] = result
            if len(withheld) > MAX_WITHHELD:
                withheld.pop(next(iter(withheld)), None)
            return refusal
        live.in_context.add(skill)
        return index_text.joined(result, addendum)

    def _skill_done(self) -> str:
        turn = self.live.turn
        if skill := turn.skill_done():
            self.live.poll()
            return json.dumps({"success": True, "finished": skill}, ensure_ascii=False)
        return tool_error(turn.stop.text if turn.stop else "No skill is active.")
