"""What the catalog has to be told of a host. Each host's `skills` module supplies its `RULES`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from skilld.catalog.audit.findings import Finding
from skilld.catalog.discovery import Absence
from skilld.catalog.roots import SHARED_FOLDER, Owner, Root, Roots
from skilld.catalog.skill import Skill
from skilld.tokens import estimate_tokens

if TYPE_CHECKING:
    from skilld.catalog.audit.clashes import Audited

# What a line holds of a description, where a host's rules do not shorten it further.
LINE_CHARS = 1536


class Line(NamedTuple):
    """A skill's line in the index. Lines with the same `heading` pay for it once."""

    text: str
    tokens: int
    heading: str = ""


class Listing(Struct):
    """A skill as its host reads it, which for a flawed file is not as its author meant it."""

    name: str
    description: str
    shown: str
    # When the host offers it, if not always.
    condition: str | None = None
    # Why the host never offers it to the model, if that was the author's choice.
    hidden: str | None = None
    findings: list[Finding] = []


class Job(Struct, frozen=True):
    """A scheduled job, and the skills that it pastes into its prompt."""

    name: str
    schedule: str
    enabled: bool
    skills: tuple[str, ...]


class Rules:
    """A host sets the attributes and `roots`, and overrides only where it differs."""

    host: str
    title: str
    # The name of its one catalog; `None` if it has a catalog for each of the user's profiles.
    profile: str | None = None
    # Whether it looks in the folders below a root's own.
    nested = True
    # If so, how many folders deep, and whether within a skill's own folder too.
    max_depth: int | None = None
    looks_within_skills = True
    # How much of a description it shows, and the room for all of them if that is limited.
    max_chars = 1024
    index_chars: int | None = None
    # Whether it lists a skill that is marked `disable-model-invocation`.
    lists_manual_skills = False
    # Whether skills in the folder that hosts share are enough of a sign that it is in use.
    is_shown_for_shared_skills = True

    def roots(self) -> dict[str, Roots]:
        """Each profile's roots outside any project, strongest first. Empty with no such host."""
        return {}

    def roots_of(self, profile: str) -> Roots | None:
        """One entry of `roots`. A host with many profiles reads only that one's settings."""
        return self.roots().get(profile)

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        """The profile's roots and the project's own, as the host ranks them."""
        return roots

    def is_in_use(self, stocked: Sequence[Root]) -> bool:
        """Whether commands show it unasked, given its roots that hold anything."""
        has_own = not all(root.path.endswith(SHARED_FOLDER) for root in stocked)
        return has_own or self.is_shown_for_shared_skills

    def own_name(self, root: Root, skill: Skill) -> str:
        """The name that the kernel and the ledger know the skill by."""
        return skill.name

    def listed_name(self, root: Root, skill: Skill) -> str:
        """The name that decides which of two skills the host offers."""
        return skill.name

    def refusal(self, skill: Skill) -> tuple[str, Absence] | None:
        """Why the host does not load the skill."""
        return None

    def line(self, root: Root, skill: Skill) -> Line:
        description = " ".join(skill.description.split())[:LINE_CHARS]
        text = ": ".join(filter(None, (self.listed_name(root, skill), description)))
        return Line(text, estimate_tokens(f"- {text}\n"))

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        """For the audit. `data` is the file's content."""
        shown = skill.description[: self.max_chars]
        return Listing(self.listed_name(root, skill), skill.description, shown)

    def category(self, root: Root, skill: Skill) -> str:
        """Two skills of one name are both listed if their categories differ."""
        return ""

    def style(self, listing: Listing, skill: Skill) -> Iterable[Finding]:
        """Where the description breaks the host's advice to authors."""
        return ()

    def audit_together(self, audited: "Sequence[Audited]", roots: Sequence[Root]) -> None:
        """Add the findings that only show when a profile's skills are seen together."""

    def jobs(self, profile: str) -> list[Job]:
        """Raises: SkilldError, if the profile has jobs that cannot be read."""
        return []


class Rulebook:
    """Every host's rules.

    The first is `default`: that of a request that names no host. The last is `shared`: that of
    every client that has no folders of its own.
    """

    def __init__(self, rules: Sequence[Rules]) -> None:
        self.by_host = {each.host: each for each in rules}
        self.default, self.shared = rules[0], rules[-1]
        self.shared_owner = Owner(self.shared.host, self.shared.profile or "")
        self.given = _Given(self.default, self.shared)
        self._by_profile = {each.profile: each for each in rules}

    def home_roots(self) -> dict[Owner, Roots]:
        return {
            Owner(host, profile): roots
            for host, rules in self.by_host.items()
            for profile, roots in rules.roots().items()
        }

    def roots_of(self, owner: Owner) -> Roots | None:
        return self.by_host[owner.host].roots_of(owner.profile)

    def with_project(self, owner: Owner, roots: Roots, workdir: str) -> Roots:
        roots = self.by_host[owner.host].with_project(owner.profile, roots, workdir)
        return tuple(dict.fromkeys(roots))

    def owner_meant(self, host: str | None, profile: str) -> Owner:
        """The owner that a request means. Without a host, the profile implies one."""
        implied = self._by_profile.get(profile, self.default)
        rules = implied if host is None else self.by_host.get(host, self.shared)
        return Owner(rules.host, rules.profile or profile)


class _Given(Rules):
    """For folders that the operator named: nothing is refused, and lines are the default host's."""

    def __init__(self, default: Rules, shared: Rules) -> None:
        self._default, self._shared = default, shared
        self.lists_manual_skills = default.lists_manual_skills

    def line(self, root: Root, skill: Skill) -> Line:
        return self._default.line(root, skill)

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        return self._shared.listing(root, skill, data)
