"""Runs the installed hooks as Claude Code would, and writes the transcript that they read."""

import itertools
import json
import os
import subprocess

from skilld.client.spool import timestamp
from skilld.hosts.claude_code import setup
from skilld.hosts.install.setup import Request


def reply_row(name, output_tokens=20, stop_reason="tool_use", **more):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": output_tokens}
    message = {"id": name, "model": "claude-sonnet-4-5", "stop_reason": stop_reason, "usage": usage}
    return {"type": "assistant", "timestamp": timestamp(), "message": message, **more}


def append(path, *rows):
    with open(path, "a") as file:
        file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


class StandIn:
    """Attaches to the Claude Code home under `HOME`, which the caller has made a scratch folder."""

    def __init__(self, sandbox, session="session-1"):
        setup.SETUP.attach(Request())
        (installation,) = setup.SETUP.inspect()
        self.root = installation.folder
        self.uses = itertools.count(1)
        self.hooks = json.loads((self.root / "settings.json").read_text())["hooks"]
        self.transcript = sandbox.folder / f"{session}.jsonl"
        self.env = {**sandbox.env, "CLAUDE_PID": str(os.getpid()), "SKILLD_PATIENCE_MS": "20000"}
        self.common = {
            "session_id": session,
            "transcript_path": str(self.transcript),
            "cwd": str(sandbox.home),
            "prompt_id": "prompt-1",
        }

    def command(self, event):
        return self.hooks[event][0]["hooks"][0]["command"]

    def start(self, event, raw=None, **fields):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"shell": True, "env": self.env, "process_group": 0, **pipes}
        process = subprocess.Popen(self.command(event), **options)
        text = json.dumps({**self.common, "hook_event_name": event, **fields})
        process.stdin.write(text.encode() if raw is None else raw)
        process.stdin.close()
        return process

    def finish(self, process):
        with process:
            printed = process.stdout.read()
        assert process.returncode == 0
        return json.loads(printed or "{}")

    def fire(self, event, raw=None, **fields):
        return self.finish(self.start(event, raw, **fields))

    def start_tool(self, name="Bash", **given):
        return self.start(
            "PreToolUse", tool_name=name, tool_input=given, tool_use_id=f"use-{next(self.uses)}"
        )

    def tool(self, name="Bash", **given):
        return self.finish(self.start_tool(name, **given))

    def stop(self):
        """End the reply, with no other hook that objects."""
        answer = self.fire("Stop")
        summary = {"type": "system", "subtype": "stop_hook_summary", "hookErrors": []}
        append(self.transcript, {**summary, "timestamp": timestamp()})
        return answer

    def reply(self, name, **more):
        append(self.transcript, reply_row(name, **more))
