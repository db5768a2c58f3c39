"""A pytest plugin for GPU machines with few packages: a test that needs an absent library is skipped."""

import re

import pytest

_ABSENT = re.compile(r"ModuleNotFoundError: No module named '(?!gputree|tests|benchmarks|cupy)(\w+)'")


def _skip_if_absent(report):
    if report.failed and (absent := _ABSENT.search(str(report.longrepr))):
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"{absent[1]} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_if_absent((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_if_absent((yield))
