"""A launchd agent."""

import os
import plistlib
import time
from pathlib import Path
from typing import Final
from xml.parsers.expat import ExpatError

from skilld.user_service.manager import Launch, ask, order

LABEL: Final = "skilld"
UNLOAD_SECONDS: Final = 25


class Launchd:
    logs = "tail ~/Library/Logs/skilld.log"

    def __init__(self) -> None:
        self.path = Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
        self._log = Path.home() / "Library/Logs/skilld.log"
        self._domain = f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{LABEL}"

    def definition(self, launch: Launch) -> str:
        agent = {
            "Label": LABEL,
            "ProgramArguments": launch.command,
            "EnvironmentVariables": launch.environment,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            # Otherwise its CPU and I/O are throttled, and agents wait on it before every call.
            "ProcessType": "Interactive",
            "Umask": 0o077,
            "StandardErrorPath": str(self._log),
        }
        return plistlib.dumps(agent, sort_keys=False).decode()

    def installed(self) -> Launch | None:
        try:
            agent = plistlib.loads(self.path.read_bytes())
            return Launch(tuple(agent["ProgramArguments"]), agent.get("EnvironmentVariables", {}))
        except (OSError, ValueError, ExpatError, LookupError, TypeError):
            return None

    def is_reachable(self) -> bool:
        return ask("launchctl", "print", self._domain) is not None

    def is_running(self) -> bool:
        return "state = running" in (self._describe() or "")

    def start(self) -> list[str]:
        self.stop()
        order("launchctl", "enable", self._target)
        order("launchctl", "bootstrap", self._domain, str(self.path))
        return []

    def stop(self) -> None:
        if self._describe() is None:
            return
        order("launchctl", "bootout", self._target)
        # It returns before the daemon has gone, and until then the label cannot be loaded again.
        deadline = time.monotonic() + UNLOAD_SECONDS
        while self._describe() is not None and time.monotonic() < deadline:
            time.sleep(0.1)

    def _describe(self) -> str | None:
        return ask("launchctl", "print", self._target)
