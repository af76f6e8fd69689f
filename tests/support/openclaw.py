"""The real OpenClaw, in a sandbox's HOME, talking to a scripted model."""

import json
import os
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tests.support.daemon import eventually, free_port
from tests.support.installs import CACHE, from_npm, node_at_least

PATIENCE_SECONDS = 240
TOKEN = "made-up"
# A second agent, for what happens between two.
OTHER_AGENT = "clerk"
# That agent falls back on this model, whose turns OpenClaw hands over.
BY_CLAUDE_CODE = "claude-cli/claude-sonnet-5"
CHAT = Path(__file__).with_name("openclaw_chat.mjs")


class OpenClaw:
    """The gateway starts when it is first needed, and then serves every test of its sandbox."""

    def __init__(self, sandbox, model):
        node = node_at_least("24.16.0")
        programs = from_npm("openclaw", "openclaw@2026.9.6", node=node) / ".bin"
        self.bin = sandbox.folder / "bin"
        self.bin.mkdir(exist_ok=True)
        self.program = self.bin / "openclaw"
        self.program.symlink_to(programs / "openclaw")
        self.root, self.workdir = sandbox.home / ".openclaw", sandbox.folder / "work"
        self.log = sandbox.folder / "gateway.log"
        self._full_log = sandbox.folder / "openclaw.log"
        self.port = free_port()
        self.env = {
            **sandbox.env,
            "PATH": f"{self.bin}:{node}:{sandbox.env['PATH']}",
            "TMPDIR": str(sandbox.folder),
            # Whatever is not for the scripted model goes to it as a proxy, and is turned away.
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1",
            "NODE_COMPILE_CACHE": str(CACHE / "openclaw/compiled"),
            "OPENCLAW_NO_RESPAWN": "1",
            "OPENCLAW_SKIP_CHANNELS": "1",
            "SKILLD_PATIENCE_MS": "20000",
        }
        self._gateway = None
        self.threads = ThreadPoolExecutor()
        self.root.mkdir()
        self.workdir.mkdir(exist_ok=True)
        # OpenClaw takes a workspace that has become empty for one that was lost.
        (self.workdir / "kept").touch()
        settings = json.dumps(self._settings(model), indent=2)
        (self.root / "openclaw.json").write_text(f"// The user's own comment.\n{settings}\n")

    def _settings(self, model):
        mock = {"id": "mock", "name": "Mock", "contextWindow": 200_000, "maxTokens": 4096}
        scripted = {"baseUrl": f"{model.url}/v1", "apiKey": TOKEN, "api": "openai-completions"}
        return {
            "models": {
                "catalogRefresh": {"enabled": False},
                "providers": {"scripted": {**scripted, "models": [mock]}},
            },
            "agents": {
                "ownership": "explicit",
                "defaults": {
                    "model": {"primary": "scripted/mock"},
                    "systemAgent": {"agentId": "main"},
                    "skipBootstrap": True,
                    "heartbeat": {"every": "0m", "target": "none"},
                },
                "entries": {
                    "main": {"workspace": str(self.workdir)},
                    OTHER_AGENT: {
                        "workspace": str(self.root / OTHER_AGENT),
                        "model": {"primary": "scripted/mock", "fallbacks": [BY_CLAUDE_CODE]},
                    },
                },
            },
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": self.port,
                "auth": {"mode": "token", "token": TOKEN},
                "controlUi": {"enabled": False},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            },
            "plugins": {
                "allow": ["admin-http-rpc", "anthropic"],
                "entries": {"admin-http-rpc": {"enabled": True}},
                "slots": {"memory": "none"},
            },
            "session": {"maintenance": {"mode": "warn"}},
            "skills": {"workshop": {"autonomous": {"mode": "off"}}},
            "update": {"checkOnStart": False},
            "browser": {"enabled": False},
            "discovery": {"mdns": {"mode": "off"}},
            "logging": {"file": str(self._full_log)},
        }

    def say(self, prompt, agent="main", **headers):
        """Begin a turn in a new session. The future gives the endpoint's answer."""
        body = {"model": f"openclaw/{agent}", "messages": [{"role": "user", "content": prompt}]}
        headers["x-openclaw-session-key"] = f"agent:{agent}:{uuid.uuid4()}"
        self.start()
        return self.threads.submit(self._post, "/v1/chat/completions", body, headers)

    def chat(self, message):
        """The same by way of the chat, which also knows commands. Returns its client's process."""
        self.start()
        words = [f"ws://127.0.0.1:{self.port}", TOKEN, f"agent:main:{uuid.uuid4()}", message]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(["node", CHAT, *words], env=self.env, **pipes)

    def call(self, method, **params):
        self.start()
        answer = json.loads(self._post("/api/v1/admin/rpc", {"method": method, "params": params}))
        assert answer["ok"], answer
        return answer["payload"]

    def start_job(self, name, prompt, agent="main", by_heartbeat=False):
        """Have the scheduler run a new job now. Returns a function that waits for its end."""
        self.start()  # A time that has long passed is refused.
        turn, event = (
            {"kind": "agentTurn", "message": prompt},
            {"kind": "systemEvent", "text": prompt},
        )
        job = self.call(
            "cron.add",
            name=name,
            agentId=agent,
            schedule={"kind": "at", "at": datetime.now(UTC).isoformat()},
            deleteAfterRun=False,
            sessionTarget="main" if by_heartbeat else "isolated",
            wakeMode="now",
            payload=event if by_heartbeat else turn,
            delivery={"mode": "none"},
        )
        return lambda: self.until(lambda: self.call("cron.runs", id=job["id"])["entries"])

    def state_apart(self):
        """Variables for a turn outside the gateway, which lets no other process use its folder."""
        if self._gateway is None:
            return {}
        apart = self.log.with_name("apart")
        shutil.copytree(self.root / "extensions", apart / "extensions", dirs_exist_ok=True)
        shutil.copy(self.root / "openclaw.json", apart)
        return {"OPENCLAW_STATE_DIR": str(apart)}

    def until(self, check):
        """Poll gently, since each look costs the gateway work."""
        return eventually(check, PATIENCE_SECONDS, pause_seconds=0.25)

    def start(self):
        if self._gateway is None:
            self._full_log.write_bytes(b"")
            with self.log.open("wb") as log:
                self._gateway = subprocess.Popen(
                    [self.program, "gateway", "run"],
                    env=self.env,
                    cwd=self.workdir,
                    start_new_session=True,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            self.until(self._is_ready)

    def close(self):
        if self._gateway is not None:
            with suppress(ProcessLookupError):
                os.killpg(self._gateway.pid, signal.SIGKILL)
            self._gateway.wait()
            self._gateway = None

    def _is_ready(self):
        """A job that is added before the scheduler has started is put off for two minutes."""
        assert self._gateway.poll() is None, self.log.read_text()
        is_listening = "[gateway] ready" in self.log.read_text()
        return is_listening and "cron: started" in self._full_log.read_text()

    def _post(self, path, body, headers=()):
        headers = dict(headers, Authorization=f"Bearer {TOKEN}")
        headers["Content-Type"] = "application/json"
        url = f"http://127.0.0.1:{self.port}{path}"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=PATIENCE_SECONDS) as response:
                return response.read().decode()
        except urllib.error.HTTPError as error:
            return error.read().decode()
