"""What a host's driver inherits. The package's docstring lists what it has to add."""

import os
import signal
import subprocess

from tests.support.model_server import say

PATIENCE_SECONDS = 180


class Driver:
    # Patterns for what differs between two runs of one turn, besides UUIDs and the model's own ids.
    varying = ()
    # A subclass of `Process`, for a host that is not killed with its process group.
    process = None

    def start(self, prompt):
        """Begin a person's turn in a new conversation.

        Returns a function that waits for it and for all that it started, and gives the text that
        the host showed or logged meanwhile.
        """
        return self.launch(prompt).finish

    def run_job(self, job, prompt):
        """Run a scheduled job to its end. A host that knows its own jobs uses its scheduler."""
        self.launch(prompt, SKILLD_ORIGIN="cron", SKILLD_JOB=job).finish()

    def hand_back(self, text):
        """How a subagent ends its work."""
        return say(text)

    def close(self):
        """End whatever the driver itself has started."""

    def offline(self, model):
        """Variables that send all other requests to the model as a proxy, which turns them away."""
        return {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1", "SKILLD_PATIENCE_MS": "20000"}

    def launch(self, prompt, wrapper=(), **variables):
        """One turn in a process of its own. A variable that is `None` is left unset."""
        env = {k: v for k, v in {**self.env, **variables}.items() if v is not None}
        return (self.process or Process)([*wrapper, *self.command(prompt)], env, self.workdir)


class Process:
    unfinished = set()  # noqa: RUF012 - shared, so that a failed test leaves no process behind

    def __init__(self, words, env, workdir):
        self._popen = subprocess.Popen(
            words,
            env=env,
            cwd=workdir,
            text=True,
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.unfinished.add(self)

    def finish(self):
        shown, _ = self._popen.communicate(timeout=PATIENCE_SECONDS)
        self.unfinished.discard(self)
        print(shown[-4000:])  # pytest shows it if the test fails.
        return shown

    def kill(self):
        os.killpg(self._popen.pid, signal.SIGKILL)
        self.finish()
