"""Prometheus metrics. `docs/watching.md` lists them.

Requests only add to plain dicts (`activity`). A scrape copies those and looks at the board
(`readings`) in one step, then renders the copy in slices (`exposition`) while requests go on.
"""

import logging

import trio

from skilld.daemon.service import Service
from skilld.errors import SkilldError

log = logging.getLogger("skilld")


def expose(
    service: Service, address: tuple[str, int] | None, required: bool, nursery: trio.Nursery
) -> None:
    """Bind at once, so that /metrics answers as soon as the socket does."""
    if address is None:
        return
    # Imported here, so that a daemon with metrics off does not load their libraries.
    from skilld.daemon.metrics import endpoint, readings
    from skilld.daemon.metrics.exposition import Exposition

    try:
        sock = endpoint.bind(*address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "that is no host name"
        message = (
            f"cannot serve metrics on {endpoint.spelled(*address)}: {cause}. "
            "Choose another address with --metrics HOST:PORT, or use --metrics off."
        )
        if required:
            raise SkilldError(message) from None
        log.warning("Going on without metrics: %s", message)
        return
    log.info("Metrics are at http://%s/metrics.", endpoint.spelled(*sock.getsockname()[:2]))
    nursery.start_soon(endpoint.serve, sock, Exposition(readings.attach(service)))
