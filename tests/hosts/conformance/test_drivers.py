"""No host in the registry escapes the suite."""

import importlib

import pytest

from skilld.hosts import HOSTS
from skilld.hosts.capabilities import Capability
from tests.hosts.conformance.suite import Conformance

# The suite has no other case for these: it holds every host to them.
REQUIRED = (
    Capability.HOLD_MODEL_CALL,
    Capability.DENY_TOOL,
    Capability.USAGE,
    Capability.SKILL_LOADS,
)


@pytest.mark.parametrize("name", HOSTS)
def test_every_host_has_a_driver_and_declares_what_the_suite_requires(name):
    module = importlib.import_module(f"{__package__}.test_{name.replace('-', '_')}")
    suites = [each for title, each in vars(module).items() if title.startswith("Test")]
    assert name in [each.driver.name for each in suites if issubclass(each, Conformance)]
    declared = HOSTS[name].declaration.capabilities
    assert [each for each in REQUIRED if declared[each].strength == "unseen"] == []
