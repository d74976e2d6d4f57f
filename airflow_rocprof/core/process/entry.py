"""Sets up a process as a JSON file says, and becomes the command. ``launcher.Entry`` starts it.

The file carries what cannot go on a command line: variables, which every user of a host could read there and
which a container may drop, and arguments that a tool in between would take apart. It needs only Python 3.8.
"""

import json
import os
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    wanted = json.loads(Path(sys.argv[1]).read_text())
    words = [*wanted["argv"], *sys.argv[2:]]
    found = {name: value for name, value in os.environ.items() if name not in wanted["unset"]}
    if folder := next(filter(os.path.isdir, wanted["folders"]), None):
        os.chdir(folder)
    if wanted["stdin"]:
        os.dup2(wanted["stdin"], 0)
    if wanted["stdout"]:
        os.dup2(os.open(wanted["stdout"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666), 1)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would hand that on.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(words[0], words, {**wanted["defaults"], **found, **wanted["forced"]})
    except OSError as error:
        print(f"{words[0]} cannot be started: {error.strerror}.", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
