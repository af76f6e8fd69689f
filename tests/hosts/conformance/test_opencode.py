import os
import signal
import subprocess

from tests.hosts.conformance.driver import Driver, Process
from tests.hosts.conformance.suite import Conformance
from tests.support.model_server import use
from tests.support.opencode import OpenCode


class WithServer(Process):
    def kill(self):
        """Version 2 runs the plugin in a child with a group of its own, which would end tidily."""
        found = subprocess.run(["pgrep", "-P", str(self._popen.pid)], capture_output=True)
        for child in found.stdout.split():
            os.kill(int(child), signal.SIGKILL)
        super().kill()


class Version2(Driver):
    name = "opencode"
    major = 2
    process = WithServer
    varying = (r"ses_\w+",)

    def __init__(self, sandbox, model):
        self.opencode = host = OpenCode(sandbox, model, self.major)
        self.env, self.workdir, self.skills = host.env, host.workdir, host.root / "skills"

    def command(self, prompt):
        return self.opencode.command("--title", "t", prompt)  # Or the host asks the model for one.

    def shell(self, command):
        return use("shell", command=command)

    def load(self, skill):
        return use("skill", id=skill)

    def delegate(self, prompt):
        return use("subagent", description="Help", prompt=prompt, agent="general")


class Version1(Version2):
    major = 1

    def shell(self, command):
        return use("bash", command=command, description="Work")

    def load(self, skill):
        return use("skill", name=skill)

    def delegate(self, prompt):
        return use("task", description="Help", prompt=prompt, subagent_type="general")


class TestOpenCode2(Conformance):
    driver = Version2


class TestOpenCode1(Conformance):
    """A turn costs twice as much here, so only the cases that cover the most are run."""

    driver = Version1


KEPT_FOR_VERSION_1 = ("test_honest_work_adds_up", "test_a_cap_ends")
for name in vars(Conformance):
    if name.startswith("test_") and not name.startswith(KEPT_FOR_VERSION_1):
        setattr(TestOpenCode1, name, None)
