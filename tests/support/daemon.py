"""The real daemon, in its own process and scratch folder, and a bare client for it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

SKILLD = [sys.executable, "-m", "skilld"]
PATIENCE_SECONDS = 60


def eventually(check, seconds=PATIENCE_SECONDS, pause_seconds=0.01):
    """Poll until `check` returns something true. For other processes, whose clock is real."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"{check} did not come true in {seconds} s"
        time.sleep(pause_seconds)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_skill(library, name, frontmatter="", body="Do the work.\n", description="Does work."):
    path = Path(library, name, "SKILL.md")
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ["---", f"name: {name}", f"description: {description}", frontmatter, "---", body]
    path.write_text("\n".join(filter(None, lines)))
    return path


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Wire:
    """Speaks the protocol with none of the product's client code."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise
        self.socket.settimeout(PATIENCE_SECONDS)
        self.lines = self.socket.makefile("rb")
        self.sent = 0
        self.early = {}

    def send(self, method, **params):
        self.sent += 1
        request = {"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return self.sent

    def read(self):
        line = self.lines.readline()
        if not line:
            raise ConnectionError("the daemon closed the connection")
        return json.loads(line)

    def result(self, request):
        while request not in self.early:
            reply = self.read()
            self.early[reply.get("id")] = reply
        reply = self.early.pop(request)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def call(self, method, **params):
        return self.result(self.send(method, **params))

    def close(self):
        self.lines.close()
        self.socket.close()


class Sandbox:
    """A HOME, socket, state folder, configuration and library that belong to one test."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.library = self.folder / "skills"
        self.state = self.folder / "state"
        self.socket = self.folder / "skilld.sock"
        self.config = self.folder / "skilld.toml"
        self.log = self.folder / "daemon.log"
        self.home.mkdir()
        self.library.mkdir()
        self.config.touch()
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "LANG": "C.UTF-8",
            "SKILLD_SOCKET": str(self.socket),
            "SKILLD_STATE": str(self.state),
            "SKILLD_CONFIG": str(self.config),
        }
        self.process = None
        self.metrics_port = None
        self.wires = []

    def skill(self, name, frontmatter="", **parts):
        return write_skill(self.library, name, frontmatter, **parts)

    def cli(self, *words, **options):
        options = {"env": self.env, "cwd": self.home, "timeout": PATIENCE_SECONDS, **options}
        command = [*SKILLD, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    def serve(self, config=None, *, metrics=False, discover=False, **options):
        """Start the daemon on `library`, or on the roots under `home` with `discover`."""
        if config is not None:
            self.config.write_text(config)
        if metrics and self.metrics_port is None:
            self.metrics_port = free_port()
        flags = ["--metrics", f"127.0.0.1:{self.metrics_port}" if metrics else "off"]
        flags += [] if discover else ["--skills", str(self.library)]
        self.process = self._start(["serve", *flags], **options)
        wire = eventually(self._try_connect)
        wire.call("hello")
        return wire

    def _start(self, words, **options):
        options = {"env": self.env, "cwd": self.home, **options}
        with self.log.open("ab") as log:
            return subprocess.Popen([*SKILLD, *words], stderr=log, **options)

    def _try_connect(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.connect()
        except OSError:
            return None

    def connect(self):
        self.wires.append(Wire(self.socket))
        return self.wires[-1]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    @contextlib.contextmanager
    def frozen(self):
        """The daemon reads and answers nothing until the block ends."""
        self.process.send_signal(signal.SIGSTOP)
        # A forked daemon is not our child, and stops all the same before it reads again.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def ledger(self):
        path = self.state / "accounting.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def scrape(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.metrics_port}/metrics") as response:
            return response.read().decode()

    def close(self):
        for wire in self.wires:
            wire.close()
        if self.process is not None and self.process.poll() is None:
            self.stop(signal.SIGKILL)


@contextlib.contextmanager
def scratch_sandbox(kind=Sandbox):
    # pytest's own temporary paths can be longer than a socket's address may be.
    with (
        # What outlives a killed host may still write here.
        tempfile.TemporaryDirectory(
            "", "skilld-test-", "/tmp", ignore_cleanup_errors=True
        ) as folder,
        contextlib.closing(kind(os.path.realpath(folder))) as sandbox,
    ):
        yield sandbox
