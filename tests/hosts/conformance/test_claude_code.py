from tests.hosts.conformance.driver import Driver
from tests.hosts.conformance.suite import Conformance
from tests.support.claude_code import ClaudeCode
from tests.support.model_server import use


class ClaudeCodeDriver(Driver):
    name = "claude-code"

    def __init__(self, sandbox, model):
        claude = ClaudeCode(sandbox, model)
        self.env, self.workdir, self.skills = claude.env, claude.workdir, claude.root / "skills"
        self._binary = claude.binary

    def command(self, prompt):
        return [self._binary, "--output-format", "stream-json", "--verbose", "-p", prompt]

    def shell(self, command):
        return use("Bash", command=command)

    def load(self, skill):
        return use("Skill", skill=skill)

    def delegate(self, prompt):
        kind = {"subagent_type": "general-purpose", "run_in_background": False}
        return use("Agent", description="Help", prompt=prompt, **kind)


class TestClaudeCode(Conformance):
    driver = ClaudeCodeDriver
