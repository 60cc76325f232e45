"""The `millrace` command line, from the wheel: `pymillrace inspect workflow`, or `pymillrace worker`."""

import os
import sys

from ._child.node import node_command
from ._errors import MillraceError


def main() -> None:
    try:
        command = [*node_command("bin/millrace.js"), *sys.argv[1:]]
    except MillraceError as error:
        sys.exit(f"pymillrace: {error}")
    # Node takes this process's place, so signals and the exit status are its own.
    os.execv(command[0], command)


if __name__ == "__main__":
    main()
