import json

from tests.hosts.conformance.driver import Driver
from tests.hosts.conformance.suite import UUID, Conformance
from tests.support.installs import from_npm
from tests.support.model_server import use, use_in

CONFIG = """\
model_provider = "scripted"
sandbox_mode = "danger-full-access"
approval_policy = "never"
check_for_update_on_startup = false
allow_login_shell = false
analytics.enabled = false

[model_providers.scripted]
name = "Scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[features]
plugins = false
apps = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false
"""


class CodexDriver(Driver):
    name = "codex"
    varying = (
        rf'"id":"msg_{UUID}',
        r"Chunk ID: \w+",
        r"Wall time: [\d.]+",
        r'"create_time":[\d.]+',
        r'"client_metadata":\{("(\\.|[^"\\])*"[:,]?)*\}',  # Ids and times, in no fixed order.
    )

    def __init__(self, sandbox, model):
        modules = from_npm("codex", "@openai/codex@0.177.3")
        self._binary = min(modules.glob("@openai/*/vendor/*/bin/codex"))
        self.home, self.workdir = sandbox.home / ".codex", sandbox.folder / "work"
        self.skills = self.home / "skills"
        self.home.mkdir()
        self.workdir.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(CONFIG.format(url=model.url))
        # A model that Codex does not know gets a plain shell tool.
        self.flags = ["--model", "scripted"]
        self.env = {**sandbox.env, **self.offline(model), "SCRIPTED_KEY": "made-up"}

    def command(self, prompt):
        return [self._binary, "exec", "--skip-git-repo-check", *self.flags, prompt]

    def shell(self, command):
        return use("exec_command", cmd=command, yield_time_ms=30_000)

    def load(self, skill):
        return self.shell(f"cat {self.skills}/{skill}/SKILL.md")

    def delegate(self, prompt):
        def wait(call):
            agent = json.loads(call.results[-1])["agent_id"]
            return use_in("multi_agent_v1", "wait_agent", targets=[agent], timeout_ms=150_000)

        return [use_in("multi_agent_v1", "spawn_agent", message=prompt), wait]


class TestCodex(Conformance):
    driver = CodexDriver
