"""The real `opencode` command, in a sandbox's HOME, talking to a scripted model."""

import json
import platform

from tests.support.installs import from_debian, from_npm

# Each major version's package, which holds a native program, and the release that is pinned.
PACKAGES = {1: ("opencode-{}", "1.19.5"), 2: ("@opencode/cli-{}", "2.2.5")}
SWITCHED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")


def opencode_binary(major):
    pattern, version = PACKAGES[major]
    processor = "x64" if platform.machine() == "x86_64" else "arm64"
    package = pattern.format(f"{platform.system().lower()}-{processor}")
    return from_npm(f"opencode-{version}", f"{package}@{version}") / package / "bin/opencode"


class OpenCode:
    """Give each major version a sandbox of its own: 1 does not open a database that 2 made."""

    def __init__(self, sandbox, model, major):
        self.major, self.binary = major, opencode_binary(major)
        self.root = sandbox.home / ".config/opencode"
        self.workdir = sandbox.folder / "work"
        self.root.mkdir(parents=True, exist_ok=True)
        self.workdir.mkdir(exist_ok=True)
        # Without one on the PATH, version 1 downloads it to load a skill.
        ripgrep = from_debian("ripgrep", "ripgrep") / "usr/bin"
        self.env = {
            **sandbox.env,
            **{f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF},
            "PATH": f"{self.binary.parent}:{ripgrep}:{sandbox.env['PATH']}",
            "npm_config_offline": "true",
            # Whatever is not for the scripted model goes to it as a proxy, and is turned away.
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1",
            # On a busy machine a slow answer must not pass for a frozen daemon.
            "SKILLD_PATIENCE_MS": "20000",
        }
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model.url}/v1", "apiKey": "made-up"},
            "models": {"scripted": {"limit": {"context": 1_000_000, "output": 100_000}}},
        }
        self.settings(
            model="local/scripted",
            provider={"local": provider},
            enabled_providers=["local"],
            permission={"*": "allow"},
            snapshot=False,
        )

    def settings(self, **changes):
        """Replace these keys of the user's settings."""
        path = self.root / "opencode.json"
        schema = {"$schema": "https://opencode.ai/config.json"}  # The host adds it otherwise.
        before = json.loads(path.read_text()) if path.exists() else schema
        path.write_text(json.dumps({**before, **changes}, indent=2) + "\n")

    def command(self, *words):
        """One turn. Version 2 would otherwise leave a service running, and hide its warnings."""
        flags = ["--standalone", "--print-logs", "--log-level", "error"] * (self.major == 2)
        return [self.binary, "run", *flags, *words]
