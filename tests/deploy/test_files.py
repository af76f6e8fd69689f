"""Static checks. No container engine, cluster, running systemd or macOS is involved."""

import json
import plistlib
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import yaml

from skilld.cli.main import parser_for
from skilld.config.file import load_config
from skilld.user_service.launchd import Launchd
from skilld.user_service.manager import Launch
from skilld.user_service.systemd import Systemd
from tests.support.installs import ROOT, from_pypi, installed
from tests.support.prometheus import promtool

DEPLOY = ROOT / "deploy"
PROGRAM = "/usr/local/bin/skilld"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def check(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_conda_forge(package, program):
    def install(folder):
        check("micromamba", "create", "-y", "-p", folder / "env", "-c", "conda-forge", package)

    return installed(package.partition("=")[0], install) / "env/bin" / program


def parse(command, *flags):
    return parser_for(command).parse_args(flags)


def test_the_user_files_are_what_service_install_writes(monkeypatch):
    monkeypatch.setenv("HOME", "/Users/you")
    unit = Systemd().definition(Launch((PROGRAM, "serve"), {}))
    assert (DEPLOY / "systemd/skilld.service").read_text().endswith(unit)
    agent = Launchd().definition(
        Launch((PROGRAM, "serve"), {"PATH": "/usr/local/bin:/usr/bin:/bin"})
    )
    shipped = plistlib.loads((DEPLOY / "launchd/skilld.plist").read_bytes())
    assert shipped == plistlib.loads(agent.encode())


@pytest.mark.parametrize("folder", ["compose", "kubernetes"])
def test_the_configurations_load(folder):
    assert load_config(str(DEPLOY / folder / "skilld.toml")).mode == "enforce"


def test_the_image_runs_real_commands_and_not_as_root():
    probe, default = map(json.loads, re.findall(r"CMD (\[.*\])", DOCKERFILE))
    assert not parse(*probe[1:]).alive
    assert parse(*default).metrics == "0.0.0.0:9477"
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["10001:10001"]


def test_the_sidecar_and_its_agent_meet_at_one_socket():
    workload = next(yaml.safe_load_all((DEPLOY / "kubernetes/agent.yaml").read_text()))["spec"]
    pod = workload["template"]["spec"]
    volumes = {volume["name"] for volume in pod["volumes"]}
    volumes |= {claim["metadata"]["name"] for claim in workload["volumeClaimTemplates"]}
    [sidecar], [agent] = pod["initContainers"], pod["containers"]
    for container in (sidecar, agent):
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        variables = {variable["name"]: variable["value"] for variable in container["env"]}
        assert mounts.keys() <= volumes
        assert variables["SKILLD_SOCKET"] == f"{mounts['socket']}/skilld.sock"
        assert variables["SKILLD_STATE"] == mounts["state"]
    assert sidecar["restartPolicy"] == "Always"
    assert parse(*sidecar["args"]).skills == ["/skills"]
    assert parse(*sidecar["livenessProbe"]["exec"]["command"][1:]).alive


@pytest.mark.integration
@pytest.mark.parametrize("name", ["skilld.service", "skilld@.service"])
def test_systemd_accepts_the_units_and_not_a_misspelt_one(name, tmp_path):
    unit = (DEPLOY / "systemd" / name).read_text().replace(PROGRAM, sys.executable)
    command = ["systemd-analyze", "verify", "--recursive-errors=no", tmp_path / name]
    (tmp_path / name).write_text(unit)
    check(*command)
    (tmp_path / name).write_text(unit.replace("UMask", "Umask"))
    assert subprocess.run(command, capture_output=True).returncode


@pytest.mark.integration
def test_the_system_unit_is_hardened():
    unit = DEPLOY / "systemd/skilld@.service"
    assert "OK" in check("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


@pytest.mark.integration
def test_the_files_that_the_image_copies_are_enough_to_build_the_package(tmp_path):
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for line in re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.MULTILINE):
        for name in line.split():
            assert name in allowed
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(
                ROOT / name, tmp_path / name
            )
    check(sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", ".", cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "skilld/daemon/metrics/endpoint.py" in archive.namelist()


@pytest.mark.integration
def test_compose_accepts_the_stack_and_each_part_finds_its_files(tmp_path):
    compose = from_conda_forge("docker-compose=5.5", "docker-compose")
    stack = check(compose, "-f", DEPLOY / "compose/compose.yaml", "config", "--format", "json")
    services = json.loads(stack)["services"]
    mounts = [mount for service in services.values() for mount in service["volumes"]]
    files = {m["target"]: ROOT / m["source"] for m in mounts if m["type"] == "bind"}
    assert all(path.exists() for path in files.values())
    assert ROOT / services["skilld"]["build"]["context"] == ROOT

    provider = files["/etc/grafana/provisioning/dashboards"] / "skilld.yaml"
    folder = yaml.safe_load(provider.read_text())["providers"][0]["options"]["path"]
    assert len(list(files[folder].glob("*.json"))) == 2
    for name in ("prometheus.yaml", "rules.yaml"):
        shutil.copy(files[f"/etc/prometheus/{name}"], tmp_path / name)
    assert "1 rule files found" in promtool("check", "config", tmp_path / "prometheus.yaml")


@pytest.mark.integration
def test_kubernetes_accepts_the_manifests_and_not_a_misspelt_one(tmp_path):
    kubectl = from_conda_forge("kubernetes-client=1.34", "kubectl")
    validator = from_pypi("kubernetes-validate", "kubernetes-validate==1.37.0")
    manifests = check(kubectl, "kustomize", DEPLOY / "kubernetes")
    command = [validator / "kubernetes-validate", "--strict", tmp_path / "all.yaml"]
    (tmp_path / "all.yaml").write_text(manifests)
    check(*command)
    (tmp_path / "all.yaml").write_text(manifests.replace("livenessProbe", "livelinessProbe"))
    assert subprocess.run(command, capture_output=True).returncode
