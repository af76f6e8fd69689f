"""Faults in the hooks, in `attach` and `detach`, in the audit and in the deployment files."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from skilld.cli.main import main
from tests.hosts.claude_code.stand_in import StandIn
from tests.hosts.hermes.test_config_edit import RESTORED_EXACTLY, RESTORED_IN_MEANING
from tests.support.daemon import write_skill

FILES = {"hermes": ".hermes/config.yaml", "claude-code": ".claude/settings.json"}
ONE_LINE_LIST = '{\n  "permissions": {"allow": ["Read", "Bash(ls)"]},\n  "model": "opus"\n}\n'
YAML = [*RESTORED_EXACTLY, *RESTORED_IN_MEANING, "\ufeff", "\n", "plugins: {disabled: [skilld]}"]
JSON = [
    ONE_LINE_LIST,
    "\ufeff" + ONE_LINE_LIST.replace("\n", "\r\n").rstrip(),
    *("", " \n", "\ufeff", "{}", "{ }\n\n"),
    '{"hooks": {}}',
    '{"hooks": null , "a": 1.50, "a": 1.5, "b": "\\u00e9\\/"}',
    '{"hooks":{"Stop":[],"PreToolUse":[ {"hooks":[]} ]}}',
]


@pytest.mark.parametrize("prompt", ["Hi", "}" * 300_000], ids=["short", "many-reads"])
def test_a_hook_answers_a_whole_event_while_its_pipe_stays_open(sandbox, prompt):
    host = StandIn(sandbox)
    event = {**host.common, "hook_event_name": "UserPromptSubmit", "prompt": prompt}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = host.command("UserPromptSubmit")
    with subprocess.Popen(command, shell=True, env=host.env, **pipes) as hook:
        hook.stdin.write(json.dumps(event).encode() + b"\n")
        hook.stdin.flush()
        assert hook.wait(8) == 0
        assert "no daemon" in json.loads(hook.stdout.read())["systemMessage"]


@pytest.mark.parametrize(
    ("folder", "host"), [(".claude", "claude-code"), (".harnez", "harnez"), (".agents", "spec")]
)
def test_the_audit_takes_the_host_that_has_skills(sandbox, folder, host):
    (sandbox.home / ".hermes").mkdir()
    write_skill(sandbox.home / folder / "skills", "review")
    report = json.loads(sandbox.cli("audit", "--json").stdout)
    assert (report["host"], report["scanned"]) == (host, 1)


def test_the_audit_names_the_hosts_that_it_left_out(sandbox):
    for folder in (".hermes", ".claude"):
        write_skill(sandbox.home / folder / "skills", "review")
    assert "--host claude-code" in sandbox.cli("audit").stderr
    assert "rules of Claude Code" in sandbox.cli("audit", "--profile", "claude-code").stdout


def saved(host, text):
    path = Path.home() / FILES[host]
    path.parent.mkdir()
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("host", "text"), [*(("hermes", t) for t in YAML), *(("claude-code", t) for t in JSON)]
)
def test_attach_then_detach_gives_the_same_bytes(host, text):
    path = saved(host, text)
    assert main(["attach", host]) == 0
    assert b"skilld" in path.read_bytes()
    assert main(["attach", host, "--socket", "/run/other.sock"]) == 0
    assert main(["detach", host]) == 0
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: text.encode()}


def test_an_edit_made_while_attached_outlives_detach_and_nothing_is_reformatted():
    path = saved("claude-code", ONE_LINE_LIST)
    main(["attach", "claude-code"])
    path.write_text(path.read_text().replace("opus", "haiku"))
    main(["detach", "claude-code"])
    assert path.read_text() == ONE_LINE_LIST.replace("opus", "haiku")


def test_the_agent_stays_in_service_while_its_sidecar_is_down():
    manifest = Path(__file__).parents[2] / "deploy/kubernetes/agent.yaml"
    workload, service = yaml.safe_load_all(manifest.read_text())
    (sidecar,) = workload["spec"]["template"]["spec"]["initContainers"]
    assert "readinessProbe" not in sidecar
    assert service["spec"].get("publishNotReadyAddresses") is True
