"""How a run is judged. This hook is here, since the process that leads xdist's workers reads no conftest.py
of a deeper folder."""

import os


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter.stats.get("skipped"):
        reporter.write_line("No test may skip in CI.")
        session.exitstatus = 1
