import re
import shlex

from tests.hosts.conformance.driver import Driver
from tests.hosts.conformance.suite import Conformance
from tests.support.daemon import SKILLD
from tests.support.hermes import Hermes
from tests.support.model_server import use


class HermesDriver(Driver):
    name = "hermes"

    def __init__(self, sandbox, model):
        self._hermes = hermes = Hermes(sandbox, model)
        # What that probe puts in the prompt depends on how fast the machine is.
        hermes.profile("default", agent={"environment_probe": False})
        self.env, self.workdir, self.skills = hermes.env, hermes.workdir, hermes.home() / "skills"

    def command(self, prompt):
        return [self._hermes.bin / "hermes", "-z", prompt]

    def run_job(self, job, prompt):
        created = self._hermes.run("cron", "create", "every 1h", prompt, "--name", job)
        self._hermes.run("cron", "run", re.search(r"\b[0-9a-f]{12}\b", created.stdout)[0])

    def close(self):
        self._hermes.close()

    def shell(self, command):
        # Hermes gives its shell a login's PATH, which lacks the tests' environment.
        return use("terminal", command=command.replace("skilld run", f"{shlex.join(SKILLD)} run"))

    def load(self, skill):
        return use("skill_view", name=skill)

    def delegate(self, prompt):
        return use("delegate_task", goal=prompt)


class TestHermes(Conformance):
    driver = HermesDriver
