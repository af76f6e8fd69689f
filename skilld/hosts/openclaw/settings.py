"""Reads `openclaw.json`, which is JSON5 and may include other files."""

import functools
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from skilld.errors import UsageError
from skilld.hosts.openclaw.declaration import DECLARATION

Json = dict[str, Any]

INCLUDE = "$include"
MAX_INCLUDE_DEPTH = 10


def settings_path() -> Path:
    chosen = os.environ.get("OPENCLAW_CONFIG_PATH")
    return Path(os.path.expanduser(chosen or DECLARATION.home.path() / "openclaw.json"))


@functools.lru_cache(maxsize=16)
def parse(text: str) -> Any:
    """The result is shared, so do not change it.

    The daemon asks at each scan, and `json5` is hundreds of times slower than `json`.
    """
    text = text.removeprefix("\ufeff")
    with suppress(ValueError, RecursionError):
        return json.loads(text.strip() or "{}")
    import json5

    try:
        return json5.loads(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise UsageError(f"not JSON5 ({cause}). Mend it, or run `openclaw doctor`.") from None


def resolved(value: Any, folder: Path, depth: int = 0) -> Any:
    """With what each `$include` names put in its place."""
    if not isinstance(value, dict):
        return value
    if depth > MAX_INCLUDE_DEPTH:
        raise UsageError(f"`{INCLUDE}` goes round in a circle.")
    named = value.get(INCLUDE, [])
    whole: Any = {}
    for name in named if isinstance(named, list) else [named]:
        path = folder / str(name)
        whole = _merged(whole, resolved(parse(path.read_text("utf-8")), path.parent, depth + 1))
    own = {key: resolved(item, folder, depth) for key, item in value.items() if key != INCLUDE}
    return _merged(whole, own) if own else whole


def read_settings() -> Json:
    """Empty if they cannot be read, which `attach` and `doctor` report."""
    path = settings_path()
    try:
        return table(resolved(parse(path.read_text("utf-8")), path.parent))
    except (OSError, ValueError, UsageError):
        return {}


def table(value: Any, *keys: str) -> Json:
    """The object under those keys, or else an empty one."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def texts(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        return under | {key: _merged(under.get(key), item) for key, item in over.items()}
    return under + over if isinstance(under, list) and isinstance(over, list) else over
