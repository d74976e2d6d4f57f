import pytest

from airflow_rocprof.core.report import text
from airflow_rocprof.core.util.terminal import printable, printable_line, some


@pytest.mark.parametrize(
    ("ns", "shown"),
    [
        (0, "0"),
        (7, "7.00 ns"),
        (999.4, "999 ns"),
        (999.6, "1.00 µs"),
        (12_345, "12.3 µs"),
        (250e6, "250 ms"),
        (99.9e9, "99.9 s"),
        (99.97e9, "1 min 40 s"),
        (3599.7e9, "1 h 0 min"),
        (9000e9, "2 h 30 min"),
    ],
)
def test_a_time_has_three_digits_in_the_unit_that_fits(ns, shown):
    assert text.nanoseconds(ns) == shown


def test_a_change_has_a_sign_and_is_never_minus_zero():
    assert [text.change(share) for share in (0.123, -0.05, -0.0001)] == ["+12.3%", "\u22125.0%", "+0.0%"]


def test_colour_codes_go_and_what_cannot_be_printed_is_marked():
    assert printable("\x1b[1;31mfault\x1b[0m\x00\udc80\u202e\n\t名") == "fault\ufffd\ufffd\ufffd\n\t名"


def test_a_name_cannot_overwrite_or_forge_a_line():
    assert printable("a\r\nb\rc") == "a\nb\nc"
    assert printable_line("a\rb\nc\td\x1b]0;title\x07") == "a b c d\ufffd]0;title\ufffd"


def test_a_long_list_is_cut_and_says_so():
    assert some(list("abcdefgh")) == "a, b, c, d, e, f and 2 more"
