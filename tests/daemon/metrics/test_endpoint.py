import contextlib
import http.client
import socket

import pytest
import trio

from skilld.daemon.metrics import expose
from skilld.daemon.metrics.endpoint import MAX_CLIENTS
from skilld.daemon.metrics.exposition import SAMPLES_PER_SLICE, Exposition
from skilld.daemon.metrics.families import Family
from tests.support.metrics import Samples, scraped

AS_PROMETHEUS = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}


def fetch(sandbox, method="GET", path="/metrics", headers=()):
    client = http.client.HTTPConnection("127.0.0.1", sandbox.metrics_port)
    with contextlib.closing(client):
        client.request(method, path, headers=dict(headers))
        response = client.getresponse()
        return response.status, response.read().decode()


def test_prometheus_sees_a_new_series_as_zero_once_and_people_never(sandbox):
    wire = sandbox.serve(metrics=True)
    wire.call("charge", run=wire.call("admit", skill="new")["run"], tokens=40)
    assert fetch(sandbox, "HEAD", headers=AS_PROMETHEUS) == (200, "")
    assert scraped(sandbox).total("skilld_tokens_total") == 40
    pages = [Samples(fetch(sandbox, headers=AS_PROMETHEUS)[1]) for _ in range(3)]
    assert [page.total("skilld_tokens_total") for page in pages] == [0, 40, 40]
    assert [page.total("skilld_queue_wait_seconds_count") for page in pages] == [0, 1, 1]
    assert [page.total("skilld_slots_used") for page in pages] == [1, 1, 1]


def test_idle_and_garbled_clients_harm_nothing(sandbox):
    wire = sandbox.serve(metrics=True)
    address = ("127.0.0.1", sandbox.metrics_port)
    with contextlib.ExitStack() as stack:
        for _ in range(3 * MAX_CLIENTS):
            stack.enter_context(socket.create_connection(address)).sendall(b"GET /met")
        for garbage in (
            b"",
            b"\x16\x03\x01\xff\r\n\r\n",
            b"GET /" + b"x" * 100_000,
            b"HEAD /metrics HTTP/1.1\r\n\r\n",
            b"CONNECT /metrics HTTP/1.1\r\nHost: a\r\n\r\n",
            b"GET /metrics HTTP/1.1\r\nHost: a\r\nUpgrade: h2c\r\nExpect: 100-continue\r\n\r\n",
            b"GET /metrics HTTP/1.0\r\n\r\n",
        ):
            with socket.create_connection(address) as client, contextlib.suppress(OSError):
                client.sendall(garbage)
        assert fetch(sandbox, path="/") == (404, "The metrics are at /metrics.\n")
        assert fetch(sandbox, "POST")[0] == 405
        assert scraped(sandbox).total("skilld_info") == 1
    assert wire.call("admit", skill="a")["verdict"] == "go"
    assert sandbox.stop() == 0


def test_a_port_that_was_asked_for_and_is_taken_stops_the_start(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = sandbox.cli("serve", "--metrics", f"127.0.0.1:{taken.getsockname()[1]}")
    assert result.returncode == 1
    assert "cannot serve metrics" in result.stderr
    assert not sandbox.socket.exists()


def test_a_default_port_that_is_taken_costs_a_warning(caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        expose(None, taken.getsockname(), False, None)
    assert "Going on without metrics" in caplog.text


@pytest.mark.trio
async def test_other_tasks_run_between_slices_of_a_scrape(nursery):
    values = {(str(number),): number for number in range(50 * SAMPLES_PER_SLICE)}

    async def read():
        return [Family("many_total", "Many.", ("n",), values)]

    exposition = Exposition(read)
    turns = []

    async def count_turns():
        while True:
            turns.append(await trio.lowlevel.checkpoint())

    nursery.start_soon(count_turns)
    text = (await exposition.render(start_at_zero=False)).text.decode()
    assert len(turns) >= 49
    assert text.count("# TYPE many_total") == 1
    assert Samples(text).total("many_total") == sum(values.values())
