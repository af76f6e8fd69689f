"""What one turn knows of the daemon's plan, and how tools' results follow it."""

import json
import re
from typing import Any

from . import index_text
from .daemon import Daemon
from .prompt_edits import Edits

Json = dict[str, Any]

# Runs refuse a cycle, and Hermes knows skills that the catalog does not, such as a plugin's.
REFUSALS = ("stale_capability", "context_budget", "explicit_only")
EDITING_TOOLS = ("skill_manage", "write_file", "patch", "terminal", "execute_code", "delegate_task")


class PlannedTurn:
    def __init__(self, daemon: Daemon, place: Json) -> None:
        self._daemon = daemon
        self._place = {name: place.get(name) for name in ("lane", "host", "profile", "workdir")}
        self.edits = Edits()
        # The latest plan's skills, by name. There are none if it asks for no change.
        self.entries: dict[str, Json] = {}
        # The bodies that the model has in front of it.
        self.loaded: set[str] = set()
        self.prompt = ""
        self._may_have_edited = False

    def plan(self, **params: Any) -> Json:
        """Empty if the daemon is away, and then the prompt stays as it is."""
        plan = self._daemon.ask("plan", loaded=sorted(self.loaded), **self._place, **params)
        if plan:
            # Of two skills with one name, the one that is shown stands for both.
            entries: dict[str, Json] = {}
            for entry in sorted(plan["skills"], key=lambda entry: entry["load"] == "hidden"):
                entries.setdefault(entry["name"], entry)
            self.entries = {} if plan.get("is_plain") else entries
        return plan

    def activate(self, skill: str, **params: Any) -> Json:
        return self._daemon.ask("activate", skill=skill, **self._place, **params)

    def wrapped(self, name: str, body: str) -> str:
        return index_text.body(name, body, self.entries.get(name, {}).get("path"))

    def screen_view(self, skill: str, asked_as: str) -> tuple[str, str]:
        """The refusal of a body that the lane may not have, or else the text that follows it."""
        if not self.entries:
            return "", ""
        # No list shows a creative skill, so a model that names one was told the name.
        is_typed = re.search(rf"(?<!\S)/{re.escape(skill)}(?![\w/-])", self.prompt) is not None
        explicit = is_typed or self.entries.get(skill, {}).get("reason") == "explicit_only"
        if self._may_have_edited:
            self.plan()
            self._may_have_edited = False
        answer = self.activate(asked_as, explicit=explicit, loaded=sorted(self.loaded))
        if answer.get("reason") in REFUSALS:
            return f"[skilld: {answer['reason']}] {answer['message']}", ""
        needed = {other["name"]: other["body"] for other in answer.get("dependencies", ())}
        bodies = index_text.dependencies(skill, map(self.wrapped, needed, needed.values()))
        self.loaded |= {skill, *needed}
        return "", index_text.joined(bodies, answer.get("warning", ""))

    def screen(self, tool: str, result: Any) -> Any:
        """Another tool's result. `skills_list` must not name what only a person may."""
        self._may_have_edited |= tool in EDITING_TOOLS
        if tool != "skills_list":
            return result
        reasons = ("explicit_only", "manual_only")
        secret = {name for name, entry in self.entries.items() if entry["reason"] in reasons}
        try:
            listing = json.loads(result)
            skills = [skill for skill in listing["skills"] if skill["name"] not in secret]
        except (TypeError, ValueError, LookupError):
            return result
        if skills == listing["skills"]:
            return result
        return json.dumps({**listing, "skills": skills, "count": len(skills)}, ensure_ascii=False)
