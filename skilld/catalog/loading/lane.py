"""One conversation's skills. Each plan only adds to what the prompt already holds."""

import re
from collections.abc import Iterable, Sequence
from typing import Final

from skilld.catalog.catalog import Catalog
from skilld.catalog.loading import tiers
from skilld.catalog.loading.bodies import Bodies
from skilld.catalog.loading.lines import FOOTER_TOKENS, Index
from skilld.catalog.loading.results import Entry, Load, Plan, Reason
from skilld.catalog.loading.snapshot import Snapshot, as_text
from skilld.catalog.skill import Skill
from skilld.catalog.tools import tool_kinds
from skilld.config import Config, LoadingSection

# Skills installed since the last plan get a line even in a full index, unless they come in bulk.
MAX_NEW_LINES: Final = 10

_COMMAND = re.compile(r"\s*/(\S+)\s*")

Wishes = dict[str, tuple[Load, Reason]]


class Lane:
    """Plans do no I/O. Skills are keyed by path, since names are not unique."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.setting = tiers.Setting()
        self.bodies = Bodies()
        self._lines: dict[str, Reason] = {}
        # Each skill's load in the last plan, in that plan's order.
        self._planned: dict[str, Load] = {}

    def describe(self, transport: str | None, tools: Iterable[str] | None) -> None:
        """What is left out stays as it was last described."""
        if transport is not None:
            self.setting = self.setting._replace(transport=transport.strip().lower())
        if tools is not None:
            self.setting = self.setting._replace(tool_kinds=tool_kinds(tools))

    def plan(
        self, config: Config, prompt: str | None = None, loaded: Sequence[str] | None = None
    ) -> Plan:
        """`loaded` names the bodies that the host has in context, if it knows them."""
        catalog, skills = self.snapshot.catalog, self.snapshot.skills
        wishes = {path: tiers.wish(catalog, skill, self.setting) for path, skill in skills.items()}
        plan = Plan([], self.snapshot.left_out, [], [], prompt, config.loading.max_index_tokens)
        plan.is_plain = self.snapshot.is_plain and config.loading == LoadingSection()
        plan.may_defer = self.snapshot.may_defer and config.mode != "observe"
        present = self._forget_all_but(loaded)
        self._load_by_tier(wishes, config)
        for skill in present:
            self.bodies.add([skill], "activated")
        for skill in present:
            self._load_on_request(skill, "activated", config, plan)
        self._fill_index(wishes, config.loading.max_index_tokens)
        if prompt and not self._obey_command(prompt, config, plan):
            self._follow_matches(prompt, wishes, config, plan)
        plan.skills = self._entries(wishes)
        plan.warnings += filter(None, [self.bodies.meta_overflow(config)])
        return plan

    def hold(self, loaded: Sequence[str] | None) -> None:
        """Take the host's word for which bodies are in context."""
        for skill in self._forget_all_but(loaded):
            self.bodies.add([skill], "activated")

    def _forget_all_but(self, loaded: Sequence[str] | None) -> list[Skill]:
        """A host prunes old bodies from its context, which frees their room."""
        if loaded is None:
            return []
        present = [skill for name in loaded if (skill := self.snapshot.catalog.find(name))]
        always = (path for path, body in self.bodies.by_path.items() if body.always)
        self.bodies.keep_only({*always, *(skill.path for skill in present)})
        return present

    def _load_by_tier(self, wishes: Wishes, config: Config) -> None:
        for path, (load, reason) in wishes.items():
            if load != "body":
                continue
            group = self.snapshot.with_dependencies(self.snapshot.skills[path], self.bodies.by_path)
            fits_tier = reason == "meta" or self.bodies.has_room_unasked(group, config)
            if fits_tier and self.bodies.has_room_for_meta(group, config):
                self.bodies.add(group, reason, always=True)
            else:
                wishes[path] = "line", "tier_budget"

    def _load_on_request(self, skill: Skill, reason: Reason, config: Config, plan: Plan) -> None:
        if cycle := self.snapshot.catalog.cycle_from(skill):
            plan.warnings.append(cycle_message(skill, cycle))
            return
        group = self.snapshot.with_dependencies(skill, self.bodies.by_path)
        if shortfall := self.bodies.shortfall(group, config):
            plan.warnings.append(shortfall)
        else:
            self.bodies.add(group, reason)

    def _fill_index(self, wishes: Wishes, max_tokens: int | None) -> None:
        skills, lines = self.snapshot.skills, self.snapshot.lines
        self._lines = {path: reason for path, reason in self._lines.items() if path in skills}
        waiting = [
            path
            for path, (load, _) in wishes.items()
            if load == "line" and path not in self._lines and path not in self.bodies.by_path
        ]
        waiting.sort(key=lambda path: -tiers.priority_of(skills[path]))
        new = [path for path in waiting if self._planned and path not in self._planned]
        self._lines.update(dict.fromkeys(new[:MAX_NEW_LINES], "new"))
        index = self._index([*self._lines, *waiting])
        is_cut = max_tokens is not None and index.tokens > max_tokens
        index = self._index(self._lines)
        room = (max_tokens or 0) - FOOTER_TOKENS
        for path in waiting:
            if path not in self._lines and (
                not is_cut or index.tokens + index.price(lines[path]) <= room
            ):
                index.add(lines[path])
                self._lines[path] = wishes[path][1]

    def _index(self, paths: Iterable[str]) -> Index:
        index = Index()
        for path in dict.fromkeys(paths):
            index.add(self.snapshot.lines[path])
        return index

    def _obey_command(self, prompt: str, config: Config, plan: Plan) -> bool:
        """A leading slash that names no skill, as in a path, is part of the prompt."""
        command = _COMMAND.match(prompt)
        skill = command and self.snapshot.catalog.find(command[1])
        if command is None or skill is None:
            return False
        plan.prompt = prompt[command.end() :]
        self._load_on_request(skill, "command", config, plan)
        return True

    def _follow_matches(self, prompt: str, wishes: Wishes, config: Config, plan: Plan) -> None:
        offered = {path for path, (load, _) in wishes.items() if load == "line"}
        offered -= self.bodies.by_path.keys()
        may_load = {path for path in offered if _may_load(self.snapshot.skills[path], config)}
        if not may_load and (not offered or config.loading.max_index_tokens is None):
            return
        best, strong = self.snapshot.matcher.match(prompt)
        if strong is not None and strong.path in may_load:
            self._load_on_request(strong, "match", config, plan)
        for skill in best:
            if skill.path in offered:
                self._lines.setdefault(skill.path, "match")
                plan.matches.append(skill.name)

    def _entries(self, wishes: Wishes) -> list[Entry]:
        """A skill keeps its place until its load changes, and then goes to the end."""
        index = Index()
        entries = {path: self._body_entry(path) for path in self.bodies.by_path}
        for path in (*self._lines, *wishes):
            if path not in entries:
                entries[path] = self._other_entry(path, wishes[path], index)
        unchanged = {
            path: entries[path]
            for path, load in self._planned.items()
            if path in entries and entries[path].load == load
        }
        entries = unchanged | entries
        self._planned = {path: entry.load for path, entry in entries.items()}
        return list(entries.values())

    def _body_entry(self, path: str) -> Entry:
        skill, reason, always, _ = self.bodies.by_path[path]
        tier = tiers.tier_of(skill)
        return Entry(
            skill.name, tier, "body", reason, as_text(path), skill.body_tokens, None, always
        )

    def _other_entry(self, path: str, wish: tuple[Load, Reason], index: Index) -> Entry:
        skill, line = self.snapshot.skills[path], self.snapshot.lines[path]
        name, tier, shown = skill.name, tiers.tier_of(skill), as_text(path)
        if path in self._lines:
            return Entry(name, tier, "line", self._lines[path], shown, index.add(line), line.text)
        load, reason = wish
        return Entry(name, tier, "hidden", reason if load == "hidden" else "index_budget", shown, 0)


def first_plan(
    catalog: Catalog,
    config: Config,
    transport: str | None = None,
    tools: Iterable[str] | None = None,
) -> Plan:
    """Each skill's load in a new conversation, before any prompt. Needs no daemon."""
    lane = Lane(Snapshot(catalog))
    lane.describe(transport, tools)
    return lane.plan(config)


def cycle_message(skill: Skill, cycle: tuple[str, ...]) -> str:
    chain = " -> ".join(cycle)
    return f'The skill "{skill.name}" was not loaded: its depends_on reaches a cycle, {chain}.'


def _may_load(skill: Skill, config: Config) -> bool:
    """A skill that declares no tier must not start turning up unasked."""
    declared = skill.manifest.tier
    return declared == "domain" or (declared is None and config.loading.match)
