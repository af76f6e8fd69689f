"""What many skills cost the daemon: to read for the first time, and to keep in step with."""

import contextlib
import time
from functools import partial

from skilld.catalog.scanner import SETTLE_NS
from skilld.daemon.skills import STALE_SECONDS
from tests.benchmarks.measure import at_most, compare, paired
from tests.benchmarks.probe import Probe
from tests.benchmarks.processes import cpu_seconds
from tests.benchmarks.servers import BODY, DESCRIPTION, wait_for_prices
from tests.support.daemon import scratch_sandbox, write_skill

PRIORITY = 77


def first_admission(scale):
    """Each project is new to the daemon when one of its skills is admitted."""
    chain = max(scale.skills // 25, 3)
    projects = {
        f"{chain} skills in a `depends_on` chain": (chain, True),
        f"{scale.skills:,} skills": (scale.skills, False),
        f"{10 * scale.skills:,} skills": (10 * scale.skills, False),
    }
    with scratch_sandbox() as sandbox:
        wait_for_prices(wire := sandbox.serve(discover=True))
        probe = Probe(sandbox)
        for number, (what, (skills, is_chain)) in enumerate(projects.items()):
            project = sandbox.folder / f"project-{number}"
            _stock(project / ".agents/skills", skills, is_chain)
            work = partial(_run_skill, wire, profile="agents", workdir=str(project))
            yield probe.stall(f"the first admission in a project with {what}", work)


def many_profiles(scale):
    """One profile after another admits a skill, each after a quiet second."""
    many, skills = max(scale.skills // 5, 1), max(scale.skills * 4 // 25, 1)
    few = max(many // 10, 1)
    with _profiles(many, skills) as crowded, _profiles(few, skills) as sparse:
        time.sleep(min(SETTLE_NS / 1e9, scale.idle_seconds))
        results = paired(scale.slow_rounds // 2 + 1, many=crowded, few=sparse)
    measure = f"CPU time for a run each second, with {many} profiles of {skills} skills"
    yield compare(measure, "ms", results["many"], f"{few} profiles", results["few"], at_most(2))


@contextlib.contextmanager
def _profiles(count, skills):
    """Yields a function that makes one run, and returns the CPU time of that second."""
    with scratch_sandbox() as sandbox:
        for number in range(count):
            _stock(sandbox.home / f".hermes/profiles/p{number}/skills", skills)
        wait_for_prices(wire := sandbox.serve(discover=True))
        served = iter(range(1_000_000))

        def second():
            before = cpu_seconds(sandbox.process.pid)
            _run_skill(wire, profile=f"p{next(served) % count}")
            time.sleep(STALE_SECONDS * 1.1)
            return cpu_seconds(sandbox.process.pid) - before

        yield second


def _stock(folder, skills, is_chain=False):
    for number in range(skills):
        depends = f"\ndepends_on: [skill-{number + 1}]" if is_chain else ""
        write_skill(folder, f"skill-{number}", f"priority: {PRIORITY}{depends}", BODY, DESCRIPTION)


def _run_skill(wire, **place):
    run = wire.call("admit", skill="skill-0", **place)["run"]
    assert wire.call("finish", run=run)["priority"] == PRIORITY
