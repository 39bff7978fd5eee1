"""How a run is judged. These hooks are here, since the process that leads xdist's workers reads no
conftest.py of a deeper folder."""

import os
import re
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

# The host's pages are nothing to a guest's kernel.
IN_A_GUEST = ("guest", "arm64", "arm64_long")


def pages_moved():
    counters = r"^(?:pgmigrate_|thp_collapse_)\w+ (\d+)"
    return sum(map(int, re.findall(counters, Path("/proc/vmstat").read_text(), re.M)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """Repeats a failed test, once, if the kernel was moving pages while it ran.

    A page cannot be read while it is being moved, so a stack that needs it is rightly joined or marked. Tests
    demand that every stack be whole, and may not stop the host from compacting its memory. No such page
    explains a hang.
    """
    if any(map(item.get_closest_marker, IN_A_GUEST)):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    before = pages_moved()
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    failures = "\n".join(report.longreprtext for report in reports if report.failed)
    if failures and "TimeoutExpired" not in failures and pages_moved() != before:
        item.user_properties.append(("first failure", re.findall(r"^E +(.{,200})", failures, re.M)[:1]))
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        if (failure := dict(report.user_properties).get("first failure")) is not None:
            said = f"{report.nodeid} passed when repeated. While the kernel moved pages, it failed: {failure}"
            terminalreporter.write_line(said)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("No test may skip in CI.")
        session.exitstatus = 1
