"""Makes users' text safe to show in a terminal, a log or a page."""

import re

_COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")
_CARRIAGE_RETURN = re.compile(r"\r\n?")
# Control characters, those that reverse the text around them, and those that UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def without_colours(text: str) -> str:
    return _COLOUR_CODE.sub("", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """The text without colour codes, and with a mark for each other control character. Lines stay."""
    plain = _CARRIAGE_RETURN.sub("\n", without_colours(text))
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", plain)


def printable_line(text: str) -> str:
    """The same on one line, for a name in a table or a message."""
    return " ".join(printable(text).expandtabs(1).splitlines())
