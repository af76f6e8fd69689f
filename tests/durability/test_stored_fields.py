"""Every stored field is in a sample, and every value in a sample is still read.

So a new field needs a sample, which `python -m tests.durability.sampling` writes, and a renamed
field fails until the old name is read again.
"""

import pytest

from tests.durability.stored import STORED, samples_of, unsampled, written_back


def test_every_stored_field_is_in_a_sample():
    assert not unsampled(), "Run `python -m tests.durability.sampling`, and commit what it writes."


@pytest.mark.parametrize("name", STORED)
def test_every_sampled_value_is_read_and_would_be_written_back(name):
    for value in samples_of(name):
        assert sorted(leaves(value) - leaves(written_back(name, value))) == []


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {f"{path} = {value!r}"}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(leaves(item, f"{path}/{key}") for key, item in items))
