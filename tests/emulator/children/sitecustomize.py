"""Python imports this at start-up when `child_environment` has put its directory on the path."""

from tests.emulator import install

install()
