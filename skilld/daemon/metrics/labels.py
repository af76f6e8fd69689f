"""Turns users' names into a bounded number of label sets, first come first served."""

from typing import Final

from skilld.daemon.metrics.families import Labels
from skilld.hosts import HOSTS
from skilld.text import NO_SKILL, plain

MAX_SKILL_SETS: Final = 1000
MAX_MODEL_SETS: Final = 300
MAX_JOB_SETS: Final = 300
MAX_PROFILES: Final = 50

OTHER: Final = "(other)"
NO_MODEL: Final = "(unknown)"
NO_JOB: Final = "(no job)"
NO_HOST: Final = "(no host)"
NO_TIER: Final = "none"


def label(name: str) -> str:
    """The format has an escape for a newline, but would pass on a terminal's control codes."""
    return "\n".join(map(plain, name.split("\n")))


class Labeller:
    """A name keeps the labels that it first got, so that no counter's growth changes series.

    Attributes:
        scopes: every pair of tier and profile labels given out so far.
    """

    def __init__(self) -> None:
        self._profiles: dict[str, str] = {}
        self.scopes: set[Labels] = set()
        self._skills: dict[tuple[str | None, str | None, str], Labels] = {}
        self._models: dict[tuple[str | None, str, str | None, str], Labels] = {}
        self._jobs: dict[tuple[str | None, str | None, str | None, str], Labels] = {}

    def profile(self, name: str) -> str:
        found = self._profiles.get(name)
        if found is not None:
            return found
        if len(self._profiles) >= MAX_PROFILES:
            return OTHER
        return self._profiles.setdefault(name, label(name))

    def scope(self, tier: str | None, profile: str) -> Labels:
        scope = (tier or NO_TIER, self.profile(profile))
        self.scopes.add(scope)
        return scope

    def skill(self, skill: str | None, tier: str | None, profile: str) -> Labels:
        key = (skill, tier, profile)
        found = self._skills.get(key)
        if found is not None:
            return found
        scope = self.scope(tier, profile)
        if len(self._skills) >= MAX_SKILL_SETS:
            return (NO_SKILL if skill is None else OTHER, *scope)
        return self._skills.setdefault(key, (label(skill or NO_SKILL), *scope))

    def model(self, model: str | None, origin: str, tier: str | None, profile: str) -> Labels:
        key = (model, origin, tier, profile)
        found = self._models.get(key)
        if found is not None:
            return found
        scope = (origin, *self.scope(tier, profile))
        if len(self._models) >= MAX_MODEL_SETS:
            return (OTHER, *scope)
        return self._models.setdefault(key, (label(model or NO_MODEL), *scope))

    def job(self, job: str | None, host: str | None, tier: str | None, profile: str) -> Labels:
        key = (job, host, tier, profile)
        found = self._jobs.get(key)
        if found is not None:
            return found
        scope = self.scope(tier, profile)
        names = (label(job or NO_JOB), label(host or NO_HOST))
        if len(self._jobs) >= MAX_JOB_SETS:
            return (
                OTHER if job else NO_JOB,
                OTHER if host and host not in HOSTS else names[1],
                *scope,
            )
        return self._jobs.setdefault(key, (*names, *scope))
