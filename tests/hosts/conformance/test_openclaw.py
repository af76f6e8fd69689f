import uuid

import pytest

from tests.hosts.conformance.driver import Driver
from tests.hosts.conformance.suite import Conformance
from tests.hosts.openclaw.in_the_gateway import InTheGateway
from tests.support.model_server import use
from tests.support.openclaw import OpenClaw


class OpenClawDriver(Driver):
    name = "openclaw"
    varying = (r"\[\w{3} [\d-]{10} \d\d:\d\d \w+\]",)  # The time before each prompt.

    def __init__(self, sandbox, model):
        self.openclaw = openclaw = OpenClaw(sandbox, model)
        self.env, self.workdir = openclaw.env, openclaw.workdir
        self.skills = openclaw.root / "skills"

    def command(self, prompt):
        session = ["--agent", "main", "--session-id", str(uuid.uuid4())]
        return [self.openclaw.program, "agent", "--local", *session, "--message", prompt]

    def launch(self, prompt, wrapper=(), **variables):
        return super().launch(prompt, wrapper, **variables, **self.openclaw.state_apart())

    def start(self, prompt):
        openclaw = self.openclaw
        openclaw.start()
        seen = len(openclaw.log.read_text())
        answer = openclaw.say(prompt)

        def finish():
            shown = answer.result()
            openclaw.until(self._is_idle)
            shown += openclaw.log.read_text()[seen:]
            print(shown[-4000:])  # pytest shows it if the test fails.
            return shown

        return finish

    def _is_idle(self):
        return not self.openclaw.call("status")["tasks"]["active"]

    def run_job(self, job, prompt):
        self.openclaw.start_job(job, prompt)()

    def close(self):
        self.openclaw.close()

    def shell(self, command):
        return use("exec", command=command, yieldMs=120_000)

    def load(self, skill):
        return use("read", path=str(self.skills / skill / "SKILL.md"))

    def delegate(self, prompt, reports=False):
        spawn = {"task": prompt, "context": "isolated", "expectsCompletionMessage": reports}
        return use("tool_call", id="sessions_spawn", args=spawn)


# It takes OpenClaw most of a minute to start, which some tests wait for twice.
@pytest.mark.timeout(600)
class TestOpenClaw(Conformance, InTheGateway):
    driver = OpenClawDriver
