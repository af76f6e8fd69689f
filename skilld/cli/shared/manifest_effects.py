"""What manifests change in a host's profiles, for `attach` and `doctor`."""

from collections.abc import Collection

from skilld.catalog.effects import Effects, effects_of
from skilld.catalog.library import Library
from skilld.config import Config
from skilld.hosts import Host, rulebook
from skilld.hosts.capabilities import Capability


def effects_in(host: Host, profiles: Collection[str], config: Config) -> dict[str, Effects]:
    """What manifests change, by profile. An adapter under the host's name serves them all."""
    library = Library(config, rules=rulebook())
    shapes_index = host.declaration.enforces(Capability.SHAPE_INDEX)
    loads_bodies = host.declaration.loads_bodies
    own = [owner for owner in library.owners if owner.host == host.name]
    is_served_whole = host.name in profiles and all(owner.profile != host.name for owner in own)
    return {
        owner.profile: effects_of(library.catalog_of(owner), config, shapes_index, loads_bodies)
        for owner in own
        if is_served_whole or owner.profile in profiles
    }


def effect_lines(effects: dict[str, Effects]) -> list[str]:
    return [f"{name}: {line}" for name, each in effects.items() for line in each.sentences()]
