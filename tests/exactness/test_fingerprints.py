"""No bit of a tree differs from the one that the release 2ca759d grew."""

import json
from pathlib import Path

import pytest

from tests.exactness.fingerprints import CASES, fingerprint, fit

RECORDED = json.loads(Path(__file__).with_name("fingerprints.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_the_tree_is_the_recorded_one(case, backend, fast_emulation):
    assert fingerprint(fit(case, backend=backend)) == RECORDED[case]
