"""python -m tests.emulator SCRIPT.py [ARGUMENTS], or python -m tests.emulator -m MODULE [ARGUMENTS]"""

import os
import runpy
import sys
from pathlib import Path

from tests.emulator import child_environment, install


def main(arguments):
    is_module = arguments[:1] == ["-m"]
    sys.argv = arguments[is_module:]
    if not sys.argv or sys.argv[0].startswith("-"):
        sys.exit(f"usage: {__doc__}")
    install()
    os.environ.update(child_environment())
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
