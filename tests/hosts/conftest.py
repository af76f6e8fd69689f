import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def model():
    with ModelServer() as model:
        yield model
