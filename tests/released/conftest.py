"""Hosts that the release has attached. No test here may import anything internal to skilld."""

import contextlib

import pytest

from tests.support.claude_code import ClaudeCode
from tests.support.hermes import Hermes
from tests.support.model_server import ModelServer
from tests.support.released import as_released


@pytest.fixture
def model():
    with ModelServer() as model:
        yield model


@pytest.fixture
def hermes(sandbox, model):
    with contextlib.closing(Hermes(sandbox, model)) as hermes:
        with as_released():
            hermes.attach()
        yield hermes


@pytest.fixture
def claude(sandbox, model):
    with contextlib.closing(ClaudeCode(sandbox, model)) as claude:
        with as_released():
            claude.attach()
        yield claude
