"""Where each host keeps its skills, strongest root first."""

import json
import os
from collections.abc import Collection
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct, structs

from skilld.catalog import yaml_tree
from skilld.catalog.skill import read_bytes
from skilld.decoding import decode

Host = Literal["hermes", "claude-code", "harnez", "spec"]


class Owner(NamedTuple):
    """Whose skills a catalog holds. A profile's name means something only within its host."""

    host: Host
    profile: str


DEFAULT_PROFILE: Final = "default"
CLAUDE_CODE: Final = Owner("claude-code", "claude-code")
HARNEZ: Final = Owner("harnez", "harnez")
# Stands for every client that has no folders of its own.
SHARED: Final = Owner("spec", "agents")
SHARED_FOLDER: Final = ".agents/skills"
MAX_PARENT_FOLDERS: Final = 32

# Harnez was once called Harness, and still reads both folders.
_HARNEZ_FOLDERS = (".harnez/skills", ".harness/skills", SHARED_FOLDER)


class Root(Struct, frozen=True, gc=False):
    path: str
    # Whose rules apply; `None` for a folder that the operator named.
    host: Host | None
    # Claude Code calls a plugin's skill `plugin:name`.
    plugin: str | None = None
    # Names that the host's own settings switch off, keep from the model, or list bare.
    disabled: frozenset[str] = frozenset()
    manual_only: frozenset[str] = frozenset()
    name_only: frozenset[str] = frozenset()
    # The operator named one skill's own folder.
    single: bool = False

    @property
    def nested(self) -> bool:
        return self.single or self.host not in ("claude-code", "harnez")


def home_roots() -> dict[Owner, tuple[Root, ...]]:
    """Each owner's roots, apart from those in a project."""
    home = os.path.expanduser("~")
    return {
        **{Owner("hermes", name): _hermes_roots(path) for name, path in hermes_homes().items()},
        CLAUDE_CODE: _claude_roots(),
        HARNEZ: tuple(Root(os.path.join(home, name), "harnez") for name in _HARNEZ_FOLDERS),
        SHARED: (Root(os.path.join(home, SHARED_FOLDER), "spec"),),
    }


def owner_for(known: Collection[Owner], host: str | None, profile: str) -> Owner:
    """The owner among `known` that a request means. Without a host, the profile implies one."""
    if host is None:
        host = next(
            (o.host for o in (CLAUDE_CODE, HARNEZ, SHARED) if o.profile == profile), "hermes"
        )
    # Only Hermes keeps skills for each profile.
    owner = next((o for o in (CLAUDE_CODE, HARNEZ) if o.host == host), Owner("hermes", profile))
    return owner if owner.host == host and owner in known else SHARED


def with_project(owner: Owner, roots: tuple[Root, ...], workdir: str) -> tuple[Root, ...]:
    """Add the project's own roots, where the host ranks them."""
    if owner == CLAUDE_CODE:
        paths = (os.path.join(folder, ".claude/skills") for folder in _project_folders(workdir))
        own, *plugins = roots
        roots = (own, *(structs.replace(own, path=path) for path in paths), *plugins)
    elif owner == HARNEZ:
        roots = (*(Root(os.path.join(workdir, name), "harnez") for name in _HARNEZ_FOLDERS), *roots)
    elif owner == SHARED:
        paths = (os.path.join(folder, SHARED_FOLDER) for folder in _project_folders(workdir))
        roots = (*(Root(path, "spec") for path in paths), *roots)
    return tuple(dict.fromkeys(roots))


def hermes_homes() -> dict[str, str]:
    """Each Hermes profile's folder. `HERMES_HOME` may name the root or one of its profiles."""
    root = os.path.abspath(os.path.expanduser(os.environ.get("HERMES_HOME") or "~/.hermes"))
    if os.path.basename(os.path.dirname(root)) == "profiles":
        root = os.path.dirname(os.path.dirname(root))
    try:
        names = sorted(os.listdir(os.path.join(root, "profiles")))
    except OSError:
        names = []
    homes = {name: os.path.join(root, "profiles", name) for name in names if name[0] != "."}
    homes.pop(DEFAULT_PROFILE, None)
    homes = {DEFAULT_PROFILE: root} | homes
    return {name: folder for name, folder in homes.items() if os.path.isdir(folder)}


def _hermes_roots(home: str) -> tuple[Root, ...]:
    settings = _hermes_skill_settings(os.path.join(home, "config.yaml"))
    external = _texts(settings.get("external_dirs"))
    written = ["skills", *(os.path.expanduser(os.path.expandvars(path)) for path in external)]
    paths = dict.fromkeys(os.path.normpath(os.path.join(home, path)) for path in written)
    disabled = frozenset(_texts(settings.get("disabled")))
    return tuple(Root(path, "hermes", disabled=disabled) for path in paths)


def _hermes_skill_settings(path: str) -> yaml_tree.Pairs:
    """Hermes, too, goes on without its settings when it cannot read them."""
    try:
        settings = yaml_tree.parse(decode(read_bytes(path)).text)
    except (OSError, yaml_tree.YamlError):
        return yaml_tree.Pairs(1, [])
    skills = settings.get("skills") if isinstance(settings, yaml_tree.Pairs) else None
    return skills if isinstance(skills, yaml_tree.Pairs) else yaml_tree.Pairs(1, [])


def _texts(value: yaml_tree.Value | None) -> list[str]:
    items = value.items if isinstance(value, yaml_tree.Items) else [value]
    return [
        text for item in items if isinstance(item, yaml_tree.Text) and (text := item.text.strip())
    ]


def claude_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))


def _json_table(path: str, key: str) -> dict[str, Any]:
    """The object under `key` in one of a host's JSON files; empty if anything is amiss."""
    try:
        table = json.loads(read_bytes(path))[key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return {}
    return table if isinstance(table, dict) else {}


def _claude_roots() -> tuple[Root, ...]:
    home = claude_home()
    settings = os.path.join(home, "settings.json")
    overrides = _json_table(settings, "skillOverrides")
    disabled, manual_only, name_only = (
        frozenset(name for name in overrides if overrides[name] == setting)
        for setting in ("off", "user-invocable-only", "name-only")
    )
    own = os.path.join(home, "skills")
    roots = [Root(own, "claude-code", None, disabled, manual_only, name_only)]
    enabled = _json_table(settings, "enabledPlugins")
    plugins = _json_table(os.path.join(home, "plugins/installed_plugins.json"), "plugins")
    for plugin, installs in plugins.items():
        for install in installs if isinstance(installs, list) else [installs]:
            folder = install.get("installPath") if isinstance(install, dict) else None
            if isinstance(folder, str) and enabled.get(plugin) is not False:
                path = os.path.join(home, folder, "skills")
                roots.append(Root(path, "claude-code", plugin.partition("@")[0]))
    return tuple(roots)


def _project_folders(workdir: str) -> list[str]:
    """`workdir` and its parents, up to the repository's top or the home folder if it has one."""
    home = os.path.expanduser("~")
    folders = [workdir]
    while len(folders) <= MAX_PARENT_FOLDERS:
        folder = folders[-1]
        if folder == home or os.path.lexists(os.path.join(folder, ".git")):
            return folders
        if os.path.dirname(folder) == folder:
            break
        folders.append(os.path.dirname(folder))
    return [workdir]
