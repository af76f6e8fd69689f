from argparse import ArgumentTypeError

import pytest

from skilld.cli.shared.flag_types import parse_count, parse_dollars, parse_priority, parse_seconds


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        *((parse_count, text, 5000) for text in ("5000", " 5,000 ", "5_000", "5k", "5 K", "+5k")),
        (parse_count, "1.5M", 1_500_000),
        *((parse_seconds, text, 90) for text in ("90", "90s", "1.5m", "1.5 min", "90000ms")),
        *((parse_dollars, text, 0.5) for text in ("0.5", "$0.50", ".5", "0,500")),
        (parse_dollars, "$1,200.50", 1200.5),
        (parse_dollars, "$1,200", 1200),
        (parse_count, "1.250M", 1_250_000),
        (parse_priority, "0", 0),
    ],
)
def test_an_amount_is_read_as_people_type_it(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((parse_count, t) for t in ("", "0", "-5", "1.000", "1.0001k", "9" * 5000)),
        *((parse_dollars, text) for text in ("1,50,0", "nan", "inf", "€2", "2k")),
        (parse_seconds, "5 months"),
        *((parse_priority, text) for text in ("101", "-1", "+5", "high", "")),
    ],
)
def test_an_amount_that_could_be_misread_is_refused(parse, text):
    with pytest.raises(ArgumentTypeError):
        parse(text)
