"""The configuration in force: where it came from, and putting another in its place."""

import logging
from collections.abc import Awaitable, Callable

from skilld import protocol
from skilld.config import Config
from skilld.config.changes import changes
from skilld.config.last_good import ConfigFile
from skilld.daemon.notify.notifier import Notifier
from skilld.daemon.rpc import awaited
from skilld.errors import SkilldError, UsageError
from skilld.kernel.events import Alert
from skilld.protocol import ProtocolError

log = logging.getLogger("skilld")


def starting_config(source: ConfigFile | Config) -> tuple[Config, str | None]:
    """The file's, or with its fault the last good one: a typo must not leave agents ungoverned."""
    if isinstance(source, Config):
        return source, None
    try:
        return source.load(), None
    except UsageError as error:
        if (config := source.last_good()) is None:
            raise
        return config, str(error)


class Settings:
    def __init__(
        self,
        source: ConfigFile | Config,
        config: Config,
        configure: Callable[[Config], Awaitable[None]],
        notifier: Notifier,
    ) -> None:
        self.file = source if isinstance(source, ConfigFile) else None
        self._config, self._configure, self._notifier = config, configure, notifier
        self.methods = {
            "reload": awaited(protocol.Params, self._reload),
            "notify_test": awaited(protocol.Params, self._test),
        }

    def begin(self, fault: str | None) -> None:
        if fault is not None:
            self._reject(fault, "The daemon started on the last good configuration")
        elif self.file is not None:
            self.file.keep()

    def fault(self) -> str | None:
        """Why the file as it now stands is not in force, if it is not. Reads the disk."""
        if self.file is None:
            return None
        try:
            differences = changes(self._config, self.file.peek())
        except UsageError as error:
            return f"The configuration is bad, so the last good one is in force: {_line(error)}"
        if not differences:
            return None
        more = f" and {len(differences) - 1} more" if differences[1:] else ""
        return f"{self.file.path} is not in force ({differences[0]}{more}). Run `skilld reload`."

    async def reload(self) -> list[str]:
        """Returns what changed. Raises `SkilldError`, and keeps the old policy, for a bad file."""
        try:
            config = self._config if self.file is None else self.file.load()
            if config.fleet != self._config.fleet:
                raise UsageError("a change to [fleet] needs a restart")
        except UsageError as error:
            self._reject(str(error), "Kept the old configuration")
            raise
        differences = changes(self._config, config)
        if config.socket_group != self._config.socket_group:
            differences.append("A change of socket_group takes effect at the next start.")
            log.warning("%s", differences[-1])
        self._config = config
        if self.file is not None:
            self.file.keep()
        await self._configure(config)
        log.info("Reloaded the configuration.")
        return differences

    async def _reload(self, _: protocol.Params) -> dict[str, object]:
        try:
            return {"path": self.file and self.file.path, "changes": await self.reload()}
        except SkilldError as error:
            raise ProtocolError(protocol.BAD_CONFIG, str(error)) from None

    async def _test(self, _: protocol.Params) -> dict[str, object]:
        section = self._config.notify
        if not (section.command or section.urls):
            return {"faults": ["There is nobody to tell. Give [notify] `urls` or a `command`."]}
        alert = Alert("test", "This is a test, from `skilld doctor --notify`.", {})
        return {"faults": await self._notifier.deliver(alert)}

    def _reject(self, fault: str, effect: str) -> None:
        message = f"{effect}: {_line(fault)}. Mend the file, and run `skilld reload`."
        path = self.file and self.file.path
        self._notifier.tell(Alert("config_rejected", message, {"path": path}))


def _line(fault: object) -> str:
    return "; ".join(str(fault).splitlines()).removesuffix(".")
