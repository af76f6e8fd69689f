"""A systemd user unit."""

import os
import re
import shlex
from pathlib import Path
from typing import Final

from skilld.user_service.manager import Launch, ask, order

UNIT: Final = "skilld.service"
SYSTEMCTL: Final = ("systemctl", "--user")
TEMPLATE: Final = """\
[Unit]
Description=skilld, the governor of AI agents' skills

[Service]
Type=notify
ExecStart={command}
ExecReload=/bin/kill -HUP $MAINPID
{environment}Restart=on-failure
RestartSec=1
# Status 2 is a bad configuration, which a restart does not mend.
RestartPreventExitStatus=2
NoNewPrivileges=yes
UMask=0077
# No PrivateTmp: agents look for the socket under /tmp.

[Install]
WantedBy=default.target
"""


class Systemd:
    logs = "journalctl --user -u skilld"

    def __init__(self) -> None:
        config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
        self.path = Path(config, "systemd/user", UNIT)

    def definition(self, launch: Launch) -> str:
        program, *arguments = launch.command
        # Variables are expanded in the arguments only.
        words = [program, *(argument.replace("$", "$$") for argument in arguments)]
        settings = (_quoted(f"{name}={value}") for name, value in launch.environment.items())
        return TEMPLATE.format(
            command=" ".join(map(_quoted, words)),
            environment="".join(f"Environment={setting}\n" for setting in settings),
        )

    def installed(self) -> Launch | None:
        try:
            unit = self.path.read_text().replace("\\\n", " ")
            program, *arguments = _words(unit, "ExecStart")
            environment = dict(word.split("=", 1) for word in _words(unit, "Environment"))
        except (OSError, ValueError):
            return None
        return Launch((program, *(word.replace("$$", "$") for word in arguments)), environment)

    def is_reachable(self) -> bool:
        return ask(*SYSTEMCTL, "show-environment") is not None

    def is_running(self) -> bool:
        return ask(*SYSTEMCTL, "is-active", UNIT) is not None

    def start(self) -> list[str]:
        order(*SYSTEMCTL, "daemon-reload")
        order(*SYSTEMCTL, "enable", UNIT)
        order(*SYSTEMCTL, "restart", UNIT)
        linger = ask("loginctl", "show-user", str(os.getuid()), "--property=Linger")
        if linger is not None and linger.strip() == "Linger=yes":
            return []
        return ["To keep it running while you are logged out: `loginctl enable-linger`."]

    def stop(self) -> None:
        order(*SYSTEMCTL, "disable", "--now", UNIT)


def _words(unit: str, key: str) -> list[str]:
    """Undoes `_quoted`. `%h`, the home folder, is for units that were written by hand."""
    values = re.findall(rf"^[ \t]*{key}[ \t]*=(.*)", unit, re.MULTILINE)
    specifiers = {"%%": "%", "%h": str(Path.home())}
    return [
        re.sub(
            r"%[%h]|\\x([0-9a-f]{2})", lambda m: specifiers.get(m[0]) or chr(int(m[1], 16)), word
        )
        for word in shlex.split(" ".join(values))
    ]


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@+=:,./-]+", word, re.ASCII):
        return word
    escaped = re.sub(r'["\\\x00-\x1f\x7f]', lambda found: f"\\x{ord(found[0]):02x}", word)
    return f'"{escaped.replace("%", "%%")}"'
