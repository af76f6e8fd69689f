"""The real `hermes` command, in a sandbox's HOME, talking to a scripted model."""

import os
import pty
import re
import signal
import subprocess
import termios
import threading
from pathlib import Path

import yaml

from tests.support.daemon import eventually, write_skill
from tests.support.installs import from_pypi

PATIENCE_SECONDS = 90
PROMPT = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"
LOCAL_MODES = 3
API_MODES = ("chat_completions", "anthropic_messages", "codex_responses")

# Everything that would reach for the network or make calls that no test asked for.
QUIET = {
    "security": {"allow_lazy_installs": False, "tirith_enabled": False},
    "model_catalog": {"enabled": False},
    "curator": {"enabled": False},
    "lsp": {"enabled": False},
    "auxiliary": {"title_generation": {"enabled": False}},
    "skills": {"creation_nudge_interval": 0},
    "telemetry": {"shared_metrics": {"enabled": False, "send": False, "offer_version": 2}},
    "memory": {"nudge_interval": 0},
}


def hermes_bin():
    """The folder of the `hermes` command: the one that SKILLD_TEST_HERMES_BIN names, or 0.19.0."""
    if chosen := os.environ.get("SKILLD_TEST_HERMES_BIN"):
        path = Path(chosen).absolute()
        return path if path.is_dir() else path.parent
    return from_pypi("hermes", "hermes-agent[anthropic]==0.19.0", "aiohttp")


class Hermes:
    """Skills live in each profile's own folder, so start the daemon with `discover=True`."""

    def __init__(self, sandbox, model):
        self.sandbox = sandbox
        self.model = model
        self.bin = hermes_bin()
        self.root = sandbox.home / ".hermes"
        self.workdir = sandbox.folder / "work"
        self.workdir.mkdir(exist_ok=True)
        # Whatever is not for the scripted model goes to it as a proxy, and is turned away.
        proxy = {"HTTPS_PROXY": model.url, "HTTP_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
        # On a busy machine a slow answer must not pass for a frozen daemon.
        self.env = {**sandbox.env, **proxy, "SKILLD_PATIENCE_MS": "20000", "TERM": "xterm"}
        self.processes = []
        self.profile("default")

    def home(self, profile="default"):
        return self.root if profile == "default" else self.root / "profiles" / profile

    def profile(self, name, api_mode="chat_completions", **settings):
        """Create a profile, or write its configuration anew."""
        suffix = "/anthropic" if api_mode == "anthropic_messages" else "/v1"
        endpoint = {"base_url": self.model.url + suffix, "api_key": "made-up", "api_mode": api_mode}
        config = {
            **QUIET,
            "model": {"provider": "custom:scripted", "default": "mock", "context_length": 200_000},
            "custom_providers": [{"name": "scripted", **endpoint}],
            **settings,
        }
        (self.home(name) / "skills").mkdir(parents=True, exist_ok=True)
        (self.home(name) / "config.yaml").write_text(yaml.safe_dump(config))

    def skill(self, name, frontmatter="", profile="default", **parts):
        return write_skill(self.home(profile) / "skills", name, frontmatter, **parts)

    def attach(self):
        done = self.sandbox.cli("attach", "hermes")
        assert done.returncode == 0, done.stderr

    def start(self, *words, profile="default", env=None, **streams):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [self.bin / "hermes", "-p", profile, *words],
            env={**self.env, **(env or {})},
            cwd=self.workdir,
            text=True,
            start_new_session=True,
            **{**pipes, **streams},
        )
        self.processes.append(process)
        return process

    def finish(self, process):
        out, err = process.communicate(timeout=PATIENCE_SECONDS)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def run(self, *words, **options):
        return self.finish(self.start(*words, **options))

    def ask(self, prompt, *flags, **options):
        """One turn, by default with every usual toolset."""
        return self.run("-z", prompt, *flags, **options)

    def cron_job(self, prompt, *skills, profile="default", options=()):
        """Create a job, and return the words that run it at once."""
        flags = [word for skill in skills for word in ("--skill", skill)]
        done = self.run("cron", "create", "every 1h", prompt, *flags, *options, profile=profile)
        return "cron", "run", re.search(r"\b[0-9a-f]{12}\b", done.stdout)[0]

    def chat(self, *flags, **options):
        return Chat(self, flags, options)

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()


class Chat:
    """An interactive session on a terminal, which slash commands need."""

    def __init__(self, hermes, flags, options):
        self._terminal, inner = pty.openpty()
        streams = {"stdin": inner, "stdout": inner, "stderr": inner}
        self.process = hermes.start("chat", *flags, **options, **streams)
        os.close(inner)
        self._shown = bytearray()
        threading.Thread(target=self._read, daemon=True).start()
        # The prompt turns bracketed paste on when it is ready for keys.
        eventually(lambda: b"\x1b[?2004h" in self._shown, PATIENCE_SECONDS)

    @property
    def screen(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self._shown.decode(errors="replace"))

    def press(self, keys):
        """While Hermes prints above its prompt, the terminal itself would swallow a Ctrl-C."""
        eventually(lambda: not termios.tcgetattr(self._terminal)[LOCAL_MODES] & termios.ISIG)
        os.write(self._terminal, keys.encode())

    def enter(self, line):
        """Typing before the prompt is idle would interrupt the turn."""
        eventually(lambda: "interrupt" not in self.screen.rpartition(PROMPT)[2], PATIENCE_SECONDS)
        self.press(f"\x1b[200~{line}\x1b[201~\r")

    def _read(self):
        try:
            while chunk := os.read(self._terminal, 65536):
                self._shown += chunk
        except OSError:
            pass  # Linux reports a closed terminal as an error.
        os.close(self._terminal)
