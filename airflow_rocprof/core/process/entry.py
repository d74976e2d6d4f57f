"""The first program behind a launcher: it sets the variables and the folder, and becomes the command.

A container may drop our variables, or put its image's in their place. The values come in a file, because
every user of a host can read a command line. This script needs nothing but Python 3.8.
"""

import json
import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    wanted, words = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2:]
    found = {name: value for name, value in os.environ.items() if name not in wanted["unset"]}
    if folder := next(filter(os.path.isdir, wanted["folders"]), None):
        os.chdir(folder)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would hand that on.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, {**wanted["defaults"], **found, **wanted["forced"]})
    except OSError as error:
        print(f"{words[0]} cannot be started behind the launcher: {error.strerror}.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
