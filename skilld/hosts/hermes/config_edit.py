"""Adds the plugin to the lists in Hermes' `config.yaml`, or takes it out, and changes nothing else.

The parser says where each value is, and only those characters are touched. A loader and dumper,
even one that keeps comments, would reflow the user's file.
"""

import copy
from collections.abc import Callable
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from skilld.errors import UsageError

NAME = "skilld"
# Marks the keys that `detach` may remove with the name.
OURS = "  # added by skilld"
BOM = "\ufeff"


def is_enabled(text: str) -> bool:
    plugins = _plugins(_load(text))
    return NAME in plugins["enabled"] and NAME not in plugins["disabled"]


def is_isolated(text: str) -> bool:
    """Whether Hermes runs its plugins in a process apart from the agent."""
    return str(_plugins(_load(text)).get("isolation")).strip().lower() == "host"


def enabled(text: str) -> str:
    """Raises `UsageError` if the file is invalid, or laid out so that no small edit is safe."""
    return _edited(text, enable=True)


def without_plugin(text: str) -> str:
    return _edited(text, enable=False)


def _edited(original: str, enable: bool) -> str:
    untouched = _others(_load(original))
    try:
        text = _in_whole_lines(_enable if enable else _withdraw, original.removeprefix(BOM))
        is_safe = _others(_load(text)) == untouched and is_enabled(text) == enable
    except (UsageError, ValueError, yaml.YAMLError):
        is_safe = False
    if not is_safe:
        raise UsageError(
            f"cannot edit this layout safely. Add or remove `{NAME}` in `plugins.enabled` by hand"
        )
    return BOM * original.startswith(BOM) + text


def _in_whole_lines(edit: Callable[[str], str], text: str) -> str:
    """Edits expect every line to end in a line feed, and the file keeps the endings that it has."""
    if "\r" in text and "\n" not in text:
        return _in_whole_lines(edit, text.replace("\r", "\n")).replace("\n", "\r")
    if text and not text.endswith("\n"):
        return edit(text + _newline(text)).removesuffix(_newline(text))
    return edit(text)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _enable(text: str) -> str:
    text = _remove(text, "disabled")
    return text if is_enabled(text) else _add(text, _newline(text))


def _withdraw(text: str) -> str:
    return _remove_our_keys(_remove(text, "enabled"))


def _load(text: str) -> dict[str, Any]:
    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict | None):
        raise UsageError("expected settings as `key: value` lines")
    return config or {}


def _plugins(config: dict[str, Any]) -> dict[str, Any]:
    plugins = config.get("plugins") or {}
    if not isinstance(plugins, dict):
        raise UsageError("`plugins` must be a mapping, with the key `enabled`")
    lists = {key: plugins.get(key) or [] for key in ("enabled", "disabled")}
    for key, names in lists.items():
        if not isinstance(names, list):
            raise UsageError(f"`plugins.{key}` must be a list, such as [{names}]")
    return plugins | lists


def _others(config: dict[str, Any]) -> str:
    """All that must stay as it was."""
    plugins = copy.deepcopy(_plugins(config))
    for key in ("enabled", "disabled"):
        plugins[key] = [name for name in plugins[key] if name != NAME]
    rest = {key: value for key, value in config.items() if key != "plugins"}
    return repr((rest, sorted(plugins.items(), key=str)))


def _entry(node: Node | None, key: str) -> tuple[Node, Node] | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((pair for pair in reversed(pairs) if pair[0].value == key), None)


def _list(text: str, key: str) -> tuple[Node, Node] | None:
    plugins = _entry(yaml.compose(text, yaml.SafeLoader), "plugins")
    return plugins and _entry(plugins[1], key)


def _add(text: str, newline: str) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    plugins, names = _entry(root, "plugins"), _list(text, "enabled")
    if names and isinstance(names[1], SequenceNode):
        return _add_to_list(text, names[1], newline)
    if names:
        return _fill(text, names, f"[{NAME}]")
    if plugins and isinstance(plugins[1], MappingNode):
        return _add_key(text, plugins[1], f"enabled: [{NAME}]", newline)
    if plugins:
        return _fill(text, plugins, f"{{enabled: [{NAME}]}}")
    if isinstance(root, MappingNode) and root.flow_style:
        return _add_key(text, root, f"plugins: {{enabled: [{NAME}]}}", newline)
    end = root.end_mark.index if isinstance(root, MappingNode) else len(text)
    indent = " " * root.start_mark.column if isinstance(root, MappingNode) else ""
    lines = ("plugins:", f"  enabled: [{NAME}]")
    return text[:end] + "".join(f"{indent}{line}{OURS}{newline}" for line in lines) + text[end:]


def _add_to_list(text: str, names: SequenceNode, newline: str) -> str:
    if names.flow_style:
        at = text.index("[", names.start_mark.index) + 1
        return text[:at] + NAME + (", " if names.value else "") + text[at:]
    at = _line_start(text, text.rindex("-", 0, names.value[0].start_mark.index))
    indent = " " * (text.index("-", at) - at)
    return f"{text[:at]}{indent}- {NAME}{newline}{text[at:]}"


def _add_key(text: str, mapping: MappingNode, entry: str, newline: str) -> str:
    if mapping.flow_style:
        at = text.index("{", mapping.start_mark.index) + 1
        return text[:at] + entry + (", " if mapping.value else "") + text[at:]
    first = mapping.value[0][0].start_mark
    at = _line_start(text, first.index)
    return f"{text[:at]}{' ' * first.column}{entry}{OURS}{newline}{text[at:]}"


def _fill(text: str, entry: tuple[Node, Node], value: str) -> str:
    """Give a value to a key that has none, or `null`."""
    key, empty = entry
    after_colon = text.index(":", key.end_mark.index) + 1
    return f"{text[:after_colon]} {value}{text[max(after_colon, empty.end_mark.index) :]}"


def _remove(text: str, key: str) -> str:
    while (names := _list(text, key)) and isinstance(names[1], SequenceNode):
        items = names[1].value
        found = [
            n for n, item in enumerate(items) if isinstance(item, ScalarNode) and item.value == NAME
        ]
        if not found:
            break
        index = found[0]
        start, end = items[index].start_mark.index, items[index].end_mark.index
        if not names[1].flow_style:
            start, end = _line_start(text, start), _line_end(text, end)
        elif text[end:].lstrip().startswith(","):
            end = text.index(",", end) + 1
            end += text.startswith(" ", end)
        elif index:
            start = text.rindex(",", 0, start)
        text = text[:start] + text[end:]
    return text


def _remove_our_keys(text: str) -> str:
    """A key that the user has since put something else in stays."""
    text = _remove_if_ours(text, _list(text, "enabled"))
    return _remove_if_ours(text, _entry(yaml.compose(text, yaml.SafeLoader), "plugins"))


def _remove_if_ours(text: str, entry: tuple[Node, Node] | None) -> str:
    if entry is None or entry[1].value:
        return text
    at = entry[0].start_mark.index
    start, end = _line_start(text, at), _line_end(text, at)
    return text[:start] + text[end:] if text[start:end].rstrip().endswith(OURS) else text


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)
