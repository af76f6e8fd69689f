"""What makes two tool calls alike, in both languages."""

import json
import random
import struct

import pytest

from skilld.client.hashes import END_BYTES, tool_hashes

ALIKE = [
    ("took 0.31s, 7 of 120", "took 12.5s, 119 of 120"),
    ("[  5%] delta -3", "[100%] delta 14"),
    ("Thu Dec 31 23:59:59 UTC 2026", "Fri Jan  1 00:00:07 UTC 2027"),
    ("Wednesday, 30 September 2026 at 11:59 AM", "Thursday, 1 October 2026 at 12:00 PM"),
    ("2026-12-01T14:30:00.250Z", "2027-01-02 04:03:01+01:00"),
    ("up 59 seconds ago", "up About a minute ago", "up 1 hour, 2 minutes ago", "up 1m30s ago"),
    ("in 950 ms", "in 1.2 s", "in 12\N{MICRO SIGN}s"),
    ("read 998 B", "read 1.2 MiB"),
    ("id 123e4567-e89b-12d3-a456-426614174000", "id abcdefab-face-4bad-beef-deadbeefcafe"),
    ("at 0x7ffe1c commit 45f7de5", "at 0xa commit deadbee"),
    ("/tmp/tmpa_3kz_qx/x", "/tmp/tmpqwertyui/x", "/tmp/tmp.XkWpQzRtYu/x", "/tmp/ccQwErTy.o/x"),
    ("/tmp/pip-build-qwertyui/x", "/tmp/pip-build-a_b9cdef/x", "/tmp/go-build1234/x"),
    ("/var/folders/T/run-XkWpQz/x", "/var/folders/T/run-a1b2c3/x"),
    ({"rows": [1, 2.5]}, {"rows": [1e300, -7, 3]}),
    tuple(f"{n} " + "a line that is the same\n" * 20_000 + f"{n}" for n in (9, 1000)),
]
UNLIKE = [
    ("passed", "failed"),
    ("3 passed", "3 failed"),
    ("/tmp/notes.md", "/tmp/plans.md"),
    ("/tmp/tmpa_3kz_qx/notes", "/tmp/tmpa_3kz_qx/plans"),
    ("the market", "the mayor"),
    ("1 man", "1 map"),
    ("\u4e00", "\u4e8c"),
    tuple("text " * 20_000 + word + " text" * 20_000 for word in ("old", "new")),
]
PIECES = [
    *(text for texts in ALIKE[:-2] for text in texts),
    *" \t\n\0#-+_:./aAtT19\x7f\x85\xa0\xb5\xe2\u017f\u212a\u2028\ufeff\uffff\U0001f600",
    *("\ud83d", "\ude00", "__proto__", "constructor", "toJSON", "10", "2", "may", "tmp", "/T/"),
]


def shape(result):
    return tool_hashes("shell", {"command": "make"}, result)["shape"]


def test_a_shape_blanks_what_varies_by_itself_and_nothing_else():
    assert [results for results in ALIKE if len({*map(shape, results)}) > 1] == []
    assert [(a[:40], b[:40]) for a, b in UNLIKE if shape(a) == shape(b)] == []
    for results in ALIKE:
        assert len({tool_hashes("t", None, each)["fingerprint"] for each in results}) == len(
            results
        )


def hostile_texts():
    """A pattern that took quadratic time would need many minutes over these."""
    runs = ("a", "1", "1 ", "-", " ", "#", "#-", "tmp", "/tmp/a-", "-a", "an ")
    return [
        start + run * (2 * END_BYTES // len(run) - 20) for run in runs for start in ("/tmp/", "1")
    ]


def test_no_value_is_too_long_deep_or_circular_to_hash():
    circle, deep = [], []
    circle += [circle, circle]
    for _ in range(5000):
        deep = [deep]
    for value in (circle, deep, 10**400, *hostile_texts()):
        assert len(shape(value)) == 16


def random_value(dice, depth=0):
    def text():
        return "".join(dice.choices(PIECES, k=dice.randrange(6)))

    match dice.randrange(8 if depth < 4 else 6):
        case 0:
            return dice.choice((None, True, False, 0, -0.0, 1.0, 1e21, 1e-7, 10**400, -(10**400)))
        case 1:
            return dice.choice((1, -1)) * (2 ** dice.randrange(70) + dice.randrange(-1, 2))
        case 2:
            (number,) = struct.unpack("d", dice.randbytes(8))
            return number if number == number else 0.1
        case 6:
            return [random_value(dice, depth + 1) for _ in range(dice.randrange(4))]
        case 7:
            return {text(): random_value(dice, depth + 1) for _ in range(dice.randrange(5))}
    return text()


@pytest.mark.integration
def test_python_and_javascript_give_the_same_hashes(js):
    dice = random.Random(0)
    values = [random_value(dice) for _ in range(10_000)]
    values += ["".join(dice.choices(PIECES, k=k)) for k in range(10_000, 60_000, 5000)]
    values += [*hostile_texts(), json.loads("[" * 150 + "1" + "]" * 150)]
    calls = json.loads(json.dumps([["t", random_value(dice), value] for value in values]))
    theirs = js("return input.map((call) => toolHashes(...call))", calls)
    pairs = zip(calls, theirs, strict=True)
    assert [ascii(call)[:200] for call, hashes in pairs if tool_hashes(*call) != hashes] == []
