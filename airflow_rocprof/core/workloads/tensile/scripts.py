"""Two programs that Tensile starts in place of others.

They are shell scripts, because Tensile may run in a container without our Python. No user's text is in them.
"""

from pathlib import Path

NOTING_CLIENT = """#!/bin/sh
printf '%s\\n' "$@" > "$2.call"
: > "$(sed -n 's/^results-file=//p' "$2")"
"""
"""Notes its arguments beside its config file, and leaves empty results, so that Tensile ends well."""

REMEMBERING_ASSEMBLER = """#!/bin/sh
for last; do :; done
[ "$last" = - ] || exec "$REAL_ASSEMBLER" "$@"
code=$(cat)
answer=$ASSEMBLER_ANSWERS/$(printf '%s\\n' "$*" "$code" | sha256sum | cut -c -64)
if [ ! -e "$answer" ]; then
    printf '%s' "$code" | "$REAL_ASSEMBLER" "$@" > "$answer.$$" 2>&1 || echo refused >> "$answer.$$"
    mv "$answer.$$" "$answer"
fi
exec cat "$answer"
"""
"""Asks the assembler each probe only once. A probe comes on standard input, and any output means no."""


def install(script: str, path: Path) -> str:
    path.write_text(script)
    path.chmod(0o755)
    return str(path)
