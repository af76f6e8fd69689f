"""The bodies that one conversation holds, and whether there is room for more."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from skilld.catalog.loading.results import Reason
from skilld.catalog.loading.tiers import DEFAULT_BUDGETS, tier_of
from skilld.catalog.skill import Skill
from skilld.config import Config
from skilld.model import Tier


class Loaded(NamedTuple):
    skill: Skill
    reason: Reason
    always: bool
    claimed: bool


class Bodies:
    """Nothing is ever pushed out to make room."""

    def __init__(self) -> None:
        self.by_path: dict[str, Loaded] = {}
        self._tier_tokens: Counter[Tier] = Counter()
        self._activated_tokens = 0

    def add(self, group: Sequence[Skill], reason: Reason, always: bool = False) -> None:
        """`group` is a skill, after its dependencies."""
        for skill in self._newcomers(group):
            why = reason if skill is group[-1] else "dependency"
            claimed = always and (_claims_meta(skill) or _claims_meta(group[-1]))
            self._put(Loaded(skill, why, always, claimed))

    def keep_only(self, paths: Container[str]) -> None:
        kept = [loaded for path, loaded in self.by_path.items() if path in paths]
        self.by_path, self._tier_tokens, self._activated_tokens = {}, Counter(), 0
        for loaded in kept:
            self._put(loaded)

    def has_room_unasked(self, group: Sequence[Skill], config: Config) -> bool:
        budgets = DEFAULT_BUDGETS | config.max_loaded_tokens_per_tier
        return not any(self._tier_shortfalls(group, budgets))

    def has_room_for_meta(self, group: Sequence[Skill], config: Config) -> bool:
        """`meta` may be another tool's word, so it is bounded until the operator has a say."""
        newcomers = self._newcomers(group)
        if "meta" in config.max_loaded_tokens_per_tier or not any(map(_claims_meta, newcomers)):
            return True
        # What a body depends on comes with it, so it counts too.
        needed = (s for s in newcomers if _claims_meta(s) or _claims_meta(group[-1]))
        return self._claimed_tokens + sum(s.body_tokens for s in needed) <= DEFAULT_BUDGETS["meta"]

    def shortfall(self, group: Sequence[Skill], config: Config) -> str | None:
        """Why a skill that was asked for does not fit, with the numbers."""
        needed = sum(skill.body_tokens for skill in self._newcomers(group))
        used, limit = self._activated_tokens, config.loading.max_activated_tokens
        if needed and limit is not None and used + needed > limit:
            return _shortfall(group, needed, "the budget for activated bodies", used, limit)
        return next(self._tier_shortfalls(group, config.max_loaded_tokens_per_tier), None)

    def meta_overflow(self, config: Config) -> str | None:
        limit = (DEFAULT_BUDGETS | config.max_loaded_tokens_per_tier)["meta"]
        always = (loaded.skill for loaded in self.by_path.values() if loaded.always)
        skills = [skill for skill in always if tier_of(skill) == "meta"]
        if (tokens := sum(skill.body_tokens for skill in skills)) <= limit:
            return None
        members = (f"{skill.name} ({skill.body_tokens:,})" for skill in skills)
        return (
            f"Tier meta holds an estimated {tokens:,} tokens, over its budget of"
            f" {limit:,}, and is still sent with every model call: {', '.join(members)}."
        )

    @property
    def _claimed_tokens(self) -> int:
        """Those of the bodies that are in every call only because a manifest says `meta`."""
        return sum(loaded.skill.body_tokens for loaded in self.by_path.values() if loaded.claimed)

    def _put(self, loaded: Loaded) -> None:
        self.by_path[loaded.skill.path] = loaded
        self._tier_tokens[tier_of(loaded.skill)] += loaded.skill.body_tokens
        self._activated_tokens += 0 if loaded.always else loaded.skill.body_tokens

    def _newcomers(self, group: Sequence[Skill]) -> list[Skill]:
        return [skill for skill in group if skill.path not in self.by_path]

    def _tier_shortfalls(
        self, group: Sequence[Skill], budgets: Mapping[Tier, int]
    ) -> Iterator[str]:
        newcomers = self._newcomers(group)
        for tier, limit in budgets.items():
            needed = sum(skill.body_tokens for skill in newcomers if tier_of(skill) == tier)
            used = self._tier_tokens[tier]
            if tier != "meta" and needed and used + needed > limit:
                yield _shortfall(group, needed, f"the budget of tier {tier}", used, limit)


def _claims_meta(skill: Skill) -> bool:
    return skill.manifest.tier == "meta" and not skill.tier_is_configured


def _shortfall(group: Sequence[Skill], needed: int, budget: str, used: int, limit: int) -> str:
    company = " with its dependencies" if len(group) > 1 else ""
    return (
        f'The skill "{group[-1].name}" was not loaded: it needs an estimated {needed:,} tokens'
        f"{company}, and {budget} has {max(limit - used, 0):,} of {limit:,} left."
        " Skills that are loaded stay. Go on without it, or use it in a new conversation."
    )
