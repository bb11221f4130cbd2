"""The `weft` command, which becomes the native program."""

import os
import signal
import sys

from weft._program import find_program, program_environment


def main() -> None:
    try:
        program, environment = find_program(), program_environment()
    except ImportError as error:
        sys.exit("error: " + str(error).replace("\n", "\n       "))
    # Python ignores this one, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, ["weft", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
