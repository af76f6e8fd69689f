"""One real host with its HOME, its model and a daemon, and the questions that tests ask of them."""

import contextlib
import json
import shutil
import signal

from skilld.hosts import HOSTS
from tests.hosts.conformance.driver import Process
from tests.hosts.conformance.script import Script
from tests.support.daemon import eventually, scratch_sandbox, write_skill
from tests.support.model_server import ModelServer, billed

SETTLING_SECONDS = 20


@contextlib.contextmanager
def bench_for(driver_class):
    with scratch_sandbox() as sandbox, ModelServer() as model:
        bench = Bench(sandbox, model, driver_class(sandbox, model))
        try:
            yield bench
        finally:
            bench.clear()
            bench.host.close()


class Bench:
    def __init__(self, sandbox, model, host):
        self.sandbox, self.model, self.host = sandbox, model, host
        self.enforces = HOSTS[host.name].declaration.enforces
        self.daemon = None

    def skill(self, name, frontmatter=""):
        write_skill(self.host.skills, name, frontmatter, body=f"The body of {name}.\n")

    def skilld(self, command, *flags):
        """Run a command that takes the host's name."""
        done = self.sandbox.cli(command, self.host.name, *flags, env=self.host.env)
        assert done.returncode == 0, done.stdout + done.stderr

    def serve(self, config="", **options):
        self.daemon = self.sandbox.serve(config, discover=True, **options)

    def script(self, *steps):
        self.model.script = Script(self.host, steps)
        return self.model.script

    def ask(self, script):
        return self.host.start(script.prompt)()

    def lines_in(self, name):
        """What the host's shell wrote to that file."""
        path = self.host.workdir / name
        return path.read_text().splitlines() if path.exists() else []

    def live_runs(self, **fields):
        return [run for run in self.daemon.call("status")["runs"] if fields.items() <= run.items()]

    def settled_ledger(self):
        """The ledger, once no run is left and it adds up to what the model server billed."""

        def state():
            return self.live_runs(), billed(self.sandbox.ledger())

        with contextlib.suppress(AssertionError):  # The assertion below says what differs.
            eventually(lambda: state() == ([], self.model.reported()), SETTLING_SECONDS)
        assert state() == ([], self.model.reported())
        assert self.model.reported()["output_tokens"] > 0
        return self.sandbox.ledger()

    def imported(self):
        """The lines that the host's history gives to a ledger that was empty."""
        state = self.sandbox.folder / "imported"
        self.skilld("import", "--state", state, "--socket", state / "absent.sock")
        lines = (state / "accounting.jsonl").read_text().splitlines()
        shutil.rmtree(state)
        return [json.loads(line) for line in lines]

    def files(self):
        """Everything in HOME, with its mode and its bytes."""
        return {
            path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in self.sandbox.home.rglob("*")
        }

    def clear(self):
        """Leave the next test nothing but the host's own files and its gateway."""
        for process in list(Process.unfinished):
            process.kill()
        if self.sandbox.process is not None and self.sandbox.process.poll() is None:
            self.sandbox.stop(signal.SIGKILL)
            print(self.sandbox.log.read_text(), *self.sandbox.ledger(), sep="\n")
        for path in (self.sandbox.socket, self.sandbox.log, self.host.workdir / "done.log"):
            path.unlink(missing_ok=True)
        shutil.rmtree(self.sandbox.state, ignore_errors=True)
        self.model.calls.clear()
