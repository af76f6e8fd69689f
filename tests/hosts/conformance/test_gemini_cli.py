import json
import shutil

from tests.hosts.conformance.driver import Driver
from tests.hosts.conformance.suite import Conformance
from tests.support.installs import CACHE, from_npm
from tests.support.model_server import use

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "tools": {"useRipgrep": False},
    # Its own skills, which it lists in no fixed order.
    "skills": {"disabled": ["antigravity-support", "skill-creator"]},
    "model": {"name": "gemini-2.5-flash", "disableLoopDetection": True},
}


class GeminiCliDriver(Driver):
    name = "gemini-cli"
    varying = (r"PGID: \d+", r"__call_\d+_\d+")

    def __init__(self, sandbox, model):
        modules = from_npm("gemini-cli", "@google/gemini-cli@0.72.0")
        self._program = [shutil.which("node"), modules / "@google/gemini-cli/bundle/gemini.js"]
        self.home, self.workdir = sandbox.home / ".gemini", sandbox.folder / "work"
        self.skills = self.home / "skills"
        self.home.mkdir()
        self.workdir.mkdir(exist_ok=True)
        (self.home / "settings.json").write_text(json.dumps(SETTINGS))
        self.env = {
            **sandbox.env,
            **self.offline(model),
            "GEMINI_API_KEY": "made-up",
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NODE_COMPILE_CACHE": str(CACHE / "gemini-cli/compiled"),
        }

    def command(self, prompt):
        return [*self._program, "--approval-mode", "yolo", "-p", prompt]

    def shell(self, command):
        return use("run_shell_command", command=command)

    def load(self, skill):
        return use("activate_skill", name=skill)

    def delegate(self, prompt):
        return use("invoke_agent", agent_name="generalist", prompt=prompt)

    def hand_back(self, text):
        return use("complete_task", result={"response": text})


class TestGeminiCli(Conformance):
    driver = GeminiCliDriver
