import json

import pytest

from skilld.client import RequestError
from skilld.client.wire import Reader, request_line


@pytest.mark.parametrize("size", [1, 3, 9, 100])
def test_messages_are_whole_however_the_bytes_are_cut(size):
    data = '{"id":1}\n{"id":"é"}\n{"id":3}\n'.encode()
    reader = Reader()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    assert [message["id"] for chunk in chunks for message in reader.feed(chunk)] == [1, "é", 3]


def test_none_is_left_out_except_as_a_skill():
    line = request_line(1, "admit", {"skill": None, "lane": None})
    assert json.loads(line)["params"] == {"skill": None}


@pytest.mark.parametrize(
    ("value", "cause"),
    [(float("nan"), "not JSON"), (object(), "not JSON"), ("x" * 2**20, "1 MiB")],
    ids=["nan", "object", "long"],
)
def test_a_request_that_cannot_be_sent_is_refused_with_the_cause(value, cause):
    with pytest.raises(RequestError, match=cause):
        request_line(1, "charge", {"usage": value})
