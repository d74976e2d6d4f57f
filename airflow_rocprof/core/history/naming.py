"""How people name shapes on a command line or in a form."""

import re


def names_shape(text: str, shape: object) -> bool:
    """Whether a shape, as messages print it, has all the words of ``text``, such as ``m=4096 k=64``."""
    wanted = _words(text)
    return bool(wanted) and wanted <= _words(str(shape))


def _words(text: str) -> set[str]:
    """The brackets of a C++ name part words too, so that a kernel's function names it."""
    return set(re.findall(r"[^\s,:\[\]<>()]+", re.sub(r"\s*=\s*", "=", text.lower())))
