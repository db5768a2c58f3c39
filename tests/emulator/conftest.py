import pytest

from tests.tools import require_emulator


@pytest.fixture(autouse=True, scope="package")
def toolchain():
    require_emulator()
