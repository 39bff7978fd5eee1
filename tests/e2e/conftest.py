import functools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import PARANOID, PROGRAMS, ROOTWARD, rootward, run  # noqa: E402


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="session")
def compiled():
    """compiled("deep.c", "-static") builds a file of tests/programs once: -O2, no frame pointers."""
    with tempfile.TemporaryDirectory(prefix="rootward-programs-") as folder:
        os.chmod(folder, 0o755)

        @functools.cache
        def build(source, *flags, compiler=None):
            program = Path(tempfile.mkdtemp(dir=folder)) / Path(source).stem
            program.parent.chmod(0o755)
            compiler = compiler or ("g++" if source.endswith(".cc") else "gcc")
            run(compiler, "-O2", "-fomit-frame-pointer", "-pthread", PROGRAMS / source, *flags, "-o", program)
            return program

        yield build


@pytest.fixture
def record(tmp_path):
    """record("-F", 999, "--", program) gives the recording's path."""

    def make(*arguments, **options):
        path = Path(tempfile.mkdtemp(dir=tmp_path)) / "rootward.data"
        rootward("record", "-o", path, *arguments, **options)
        return path

    return make


@pytest.fixture
def record_as_user(monkeypatch):
    """Records into rootward.data, as nobody if we are root."""
    if PARANOID > 2:
        pytest.skip("perf_event_paranoid allows an ordinary user nothing")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        shutil.copy(ROOTWARD, folder)
        drop = "setpriv --reuid 65534 --regid 65534 --clear-groups".split() if os.geteuid() == 0 else []
        yield lambda *arguments, under=(): run(*under, *drop, "./rootward", "record", *arguments)
