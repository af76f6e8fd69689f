"""What a profile's manifests change once it is attached, since their authors may not mean it."""

from msgspec import Struct

from skilld.catalog.catalog import Catalog
from skilld.catalog.for_commands import some_skills
from skilld.catalog.loading.lane import first_plan
from skilld.config import Config


class Effects(Struct):
    """Each list names skills. The first four are for a chat on a terminal, with every tool."""

    added_tokens: int
    loaded: list[str]
    left_as_lines: list[str]
    hidden: list[str]
    locking: list[str]
    not_locking: list[str]

    def sentences(self) -> list[str]:
        """Empty where manifests change nothing."""
        told = [
            (self.loaded, f"add about {self.added_tokens:,} tokens to each call, the text of {{}}"),
            (self.left_as_lines, "leave {} as lines, since max_loaded_tokens_per_tier has no room"),
            (self.hidden, "hide {} from the index"),
            (self.locking, "take locks for {}"),
            (self.not_locking, "take no lock on the bare folders of {}, until lock_root is set"),
        ]
        return [f"Manifests {words.format(some_skills(names))}." for names, words in told if names]


def effects_of(catalog: Catalog, config: Config, shapes_index: bool, loads_bodies: bool) -> Effects:
    """The flags are whether the host lets skilld change its prompt, and put skills' text in it."""
    entries = []
    if shapes_index:
        entries = first_plan(catalog, config, "cli", ["bash", *catalog.all_required_tools()]).skills
    if not loads_bodies:
        entries = [entry for entry in entries if entry.load == "hidden"]
    bodies = [entry for entry in entries if entry.load == "body"]
    manifests = [(skill.name, skill.manifest) for skill in catalog.skills]
    return Effects(
        added_tokens=sum(entry.estimated_tokens for entry in bodies),
        loaded=[entry.name for entry in bodies],
        left_as_lines=[entry.name for entry in entries if entry.reason == "tier_budget"],
        hidden=[e.name for e in entries if e.load == "hidden" and e.reason != "index_budget"],
        locking=[name for name, each in manifests if set(each.writes_to) - set(each.advisory)],
        not_locking=[name for name, each in manifests if each.advisory],
    )
