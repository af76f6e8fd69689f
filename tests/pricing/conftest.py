import pytest

from skilld.pricing.prices import Prices


@pytest.fixture(scope="package")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")
    Prices(folder, {}).prepare()
    return folder


@pytest.fixture(scope="package")
def prices(state):
    return Prices(state, {})
