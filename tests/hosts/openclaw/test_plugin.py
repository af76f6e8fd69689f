"""The installed plugin under a stand-in, for faults that the real OpenClaw does not have."""

import json
import shutil
import subprocess

import pytest

from tests.support.daemon import write_skill

pytestmark = pytest.mark.integration  # They need Node.

WATCHDOG_MS = 360_000
STAND_IN = """
const { default: plugin } = await import(`${process.argv[1]}/index.mjs`);
const [hooks, limits, warnings] = [{}, {}, []];
const load = (chosen) => plugin.register({
  rootDir: process.argv[1],
  config: { plugins: { entries: { skilld: { hooks: chosen } } } },
  logger: { warn: (message) => warnings.push(message) },
  on: (name, hook, options) => ([hooks[name], limits[name]] = [hook, options?.timeoutMs]),
  registerTextTransforms: () => {},
  registerAgentToolResultMiddleware: (hook) => (hooks.middleware = hook),
  registerCommand: ({ handler }) => (hooks.command = handler),
  agent: { events: { registerAgentEventSubscription: ({ handle }) => (hooks.event = handle) } },
});
const run = { runId: "r", sessionKey: "agent:main:a", agentId: "main", modelId: "m" };
const tool = (toolName, params) => {
  hooks.model_call_started(run);
  return hooks.before_tool_call({ toolName, params, toolCallId: "c" }, run);
};
const result = await (async () => { %s })();
console.log(JSON.stringify({ result, warnings }));
"""


@pytest.fixture
def play(sandbox):
    (sandbox.home / ".openclaw").mkdir()
    assert sandbox.cli("attach", "openclaw").returncode == 0

    def play(code):
        folder = sandbox.home / ".openclaw/extensions/skilld"
        words = [shutil.which("node"), "--input-type=module", "-e", STAND_IN % code, folder]
        env = {**sandbox.env, "SKILLD_PATIENCE_MS": "20000"}
        done = json.loads(subprocess.check_output(words, env=env, timeout=60))
        return done["result"], "\n".join(done["warnings"])

    return play


def test_no_hook_throws_or_blocks_with_no_receipt_no_daemon_and_events_of_any_shape(play, sandbox):
    (sandbox.home / ".openclaw/extensions/skilld/receipt.json").unlink()
    answers, warnings = play("""
        load();
        const { command, ...gates } = hooks;
        const odd = [undefined, null, 7, {}, run, { ...run, toolName: "exec", data: {}, usage: 7 }];
        const answers = [await command()];
        for (const hook of Object.values(gates))
          for (const event of odd)
            for (const context of odd) answers.push(await hook(event, context));
        return answers.filter(Boolean);
    """)
    assert answers == [{"text": "skilld has no status to show just now."}]
    for cause in ("receipt cannot be read", "no daemon is listening", "a step went ungoverned"):
        assert cause in warnings


def test_waits_end_in_time_upkeep_is_no_person_and_a_stop_holds_without_the_abort(play, sandbox):
    skills = sandbox.home / ".openclaw/skills"
    locked = write_skill(skills, "hire", "writes_to: [/roster]")
    thrifty = write_skill(skills, "thrifty", "budget: {max_tool_calls: 1}")
    daemon = sandbox.serve("defer_after_seconds = 600", discover=True)
    holder = daemon.call("admit", skill="a", tied=True)["run"]
    daemon.call("acquire", run=holder, paths=["/roster"])
    (limits, held, denials), warnings = play(f"""
        load();
        const usual = {{ ...limits }};
        load({{ timeouts: {{ before_tool_call: 3000 }} }});
        await hooks.before_agent_reply({{}}, run);
        const held = await tool("read", {{ path: "{locked}" }});
        await hooks.event({{ ...run, data: {{ executionSettled: true, phase: "end" }} }});

        load();
        run.runId = "skill-workshop-review:1";
        await hooks.before_agent_run({{}}, run);
        await tool("read", {{ path: "{thrifty}" }});
        const denials = [];
        for (let step = 0; step < 4; step++) denials.push((await tool("ls"))?.blockReason);
        await hooks.agent_end({{ success: true }}, run);
        return [usual, held, denials];
    """)
    assert "before_agent_reply" not in limits
    assert max(limits.values()) < WATCHDOG_MS
    assert held["block"]
    assert "/roster" in held["blockReason"]
    assert [bool(text and "budget_exceeded" in text) for text in denials] == [False, *[True] * 3]
    assert "did not abort a stopped turn" in warnings
    assert {(line["lane"], line["origin"]) for line in sandbox.ledger()} == {
        ("openclaw:agent:main:a", "interactive"),
        ("openclaw:agent:main:a/side", "background"),
    }
