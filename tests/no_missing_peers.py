"""A pytest plugin for `make test`, which installs every peer: skipping for want of one fails."""

import re
import sys

import pytest

# As the markers in pyproject.toml say.
NOT_INSTALLED = {"paddle"} if sys.version_info >= (3, 14) else set()


def _failed_if_a_peer_is_missing(report):
    if report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        missing = re.search(r"could not import '(\w+)", reason)
        if missing and missing[1] not in NOT_INSTALLED:
            report.outcome, report.longrepr = "failed", f"{reason}, though `make test` installs it"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_a_peer_is_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_a_peer_is_missing((yield))
