"""Runs JavaScript on `skilld.mjs`, one piece at a time, in a real Node or Bun."""

import contextlib
import json
import shutil
import subprocess

from tests.support.daemon import PATIENCE_SECONDS
from tests.support.installs import ROOT, from_npm

BUN = "bun@1.3.0"
MODULE = ROOT / "skilld/client/skilld.mjs"
# Each line of input is the body of an async function. A rejection that nobody handles ends it.
PROGRAM = f"""
import {{ createInterface }} from "node:readline";
import * as skilld from {json.dumps(MODULE.as_uri())};
Object.assign(globalThis, skilld, {{ warnings: [] }});
const AsyncFunction = (async () => {{}}).constructor;
for await (const line of createInterface({{ input: process.stdin }})) {{
  const [code, input] = JSON.parse(line);
  const result = await new AsyncFunction("input", code)(input);
  // Bun's `console.log` drops what a full pipe does not take at once.
  process.stdout.write(JSON.stringify(result ?? null) + "\\n");
}}
"""


def runtime_path(name):
    if name == "node":
        return shutil.which("node")
    return min(from_npm("bun", BUN).glob("@oven/bun-*/bin/bun"), key=lambda path: len(str(path)))


class Script:
    """Has `client`, which is patient, and its `warnings`."""

    def __init__(self, sandbox, runtime):
        program = sandbox.folder / "program.mjs"
        program.write_text(PROGRAM)
        self.command = [str(runtime_path(runtime)), str(program)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self.process = subprocess.Popen(self.command, env=sandbox.env, cwd=sandbox.home, **pipes)
        self.connect(timeoutMs=PATIENCE_SECONDS * 1000)

    def connect(self, **settings):
        self("client = new Client({...input, warn: (text) => warnings.push(text)})", settings)

    def __call__(self, code, given=None):
        self.start(code, given)
        return self.result()

    def start(self, code, given=None):
        print(json.dumps([code, given]), file=self.process.stdin, flush=True)

    def result(self):
        return json.loads(self.process.stdout.readline())

    def verdict(self, ask):
        return self(f"return (await turn.{ask}).verdict")

    def leave(self):
        """Its exit status, once it has nothing left to do."""
        self.process.stdin.close()
        return self.process.wait(PATIENCE_SECONDS)

    def close(self):
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.__exit__(None, None, None)
