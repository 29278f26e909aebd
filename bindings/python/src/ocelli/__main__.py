"""The `ocelli` command: starts the wheel's program, and tells it where the engines are."""

import os
import signal
import subprocess
import sys
from typing import NoReturn

from ._installation import command_path, engine_variables

# What a shell gives for a program that it cannot start.
_CANNOT_START = 126


def main() -> NoReturn:
    program = str(command_path())
    try:
        _become(program, sys.argv[1:], {**os.environ, **engine_variables()})
    except OSError as error:
        print(f"error: cannot start {program}: {error.strerror}", file=sys.stderr)
        sys.exit(_CANNOT_START)


def _become(program: str, arguments: list[str], environment: dict[str, str]) -> NoReturn:
    if sys.platform == "win32":
        # There is no exec. The console signals the program too, and it decides when to stop.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        sys.exit(subprocess.call([program, *arguments], env=environment))
    else:
        # Python ignores these, and the program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execve(program, [program, *arguments], environment)


if __name__ == "__main__":
    main()
