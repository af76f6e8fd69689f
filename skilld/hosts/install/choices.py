"""Which profiles the operator attached, and which they left out on purpose.

A host's own files cannot tell a profile that was left out from one that is new, and `detach` leaves
nothing in them. So this is kept in the state folder.
"""

import contextlib
from pathlib import Path
from typing import Final, Literal

import msgspec

from skilld.errors import SkilldError
from skilld.files import replace_file

CHOICES_NAME: Final = "attached.json"

Choice = Literal["attached", "left out"]
# By the profile's folder, since one host may have several homes.
Choices = dict[str, Choice]


class _Stored(msgspec.Struct):
    v: Literal[1]
    hosts: dict[str, Choices]


def read(state: Path, host: str) -> Choices:
    """Raises: SkilldError, if the file is there and cannot be read."""
    return _hosts(state / CHOICES_NAME).get(host, {})


def write(state: Path, host: str, choices: Choices) -> None:
    """A damaged file is written anew, and none is kept once nothing is attached.

    Raises:
        OSError: the state folder cannot be written.
    """
    path, hosts = state / CHOICES_NAME, {}
    with contextlib.suppress(SkilldError):
        hosts = _hosts(path)
    hosts |= {host: choices}
    if any("attached" in each.values() for each in hosts.values()):
        state.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(path, msgspec.json.encode(_Stored(1, hosts)))
    else:
        path.unlink(missing_ok=True)


def _hosts(path: Path) -> dict[str, Choices]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Stored).hosts
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or from a newer skilld"
        raise SkilldError(f"{path} cannot be read: {cause}.") from None
