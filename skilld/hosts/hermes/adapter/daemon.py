"""The client, with the requests that a healthy daemon may take seconds over, such as a plan."""

import threading
from concurrent.futures import Future, wait
from typing import Any

from ....client.blocking import Client
from ....client.connection import Connection
from ....client.failures import DaemonUnavailable, RequestError

WAIT_MS = 2000
PROBE_SECONDS = 0.025


class Daemon(Client):
    def complain(self, message: str) -> None:
        self._link.complain(message)

    def ask(self, method: str, /, **params: Any) -> dict[str, Any]:
        """Empty if there is no answer. A busy daemon still answers `hello`; a frozen one not."""
        reply: Future[dict[str, Any]] = Future()

        def call() -> None:
            try:
                with Connection(self._link.path, self._link.timeout_seconds) as connection:
                    connection.hello()
                    reply.set_result(connection.call(method, wait_ms=WAIT_MS, **params))
            except Exception as error:
                reply.set_exception(error)

        try:
            self._link.check_not_resting()
            threading.Thread(target=call, name="skilld", daemon=True).start()
            while not wait([reply], PROBE_SECONDS).done:
                self.call("hello")
            return reply.result()
        except DaemonUnavailable as error:
            if not self._link.fail_closed:
                self._link.failed(error)
        except RequestError as error:
            self.complain(f"{method} was refused: {error}")
        return {}
