"""The single file, and a root to run it in."""

import os
import shutil
from pathlib import Path

import pytest
from harness import BUILD, parse_folded, run

MOUNT_AND_ENTER = 'mkdir -p proc sys; mount -t proc p proc; mount --rbind /sys sys; exec chroot . "$@"'


def single_file():
    program = BUILD / f"rootward-{os.uname().machine}"
    if not program.exists():
        pytest.skip("there is no single file; ./dev build single_file makes it, on Debian 12")
    return program


class Root:
    """A folder with the single file and nothing else, until a test adds to it."""

    def __init__(self, folder):
        self.folder = folder
        self.add(single_file(), "rootward")

    def add(self, source, name=None):
        copy = self.folder / str(name or Path(source).name).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, *arguments, under=(), **variables):
        """Without even /proc."""
        return run(*under, shutil.which("chroot"), self.folder, "/rootward", *arguments, env=variables)

    def record(self, *arguments, under=(), **options):
        return run(*under, "unshare", "--mount", "sh", "-ec", MOUNT_AND_ENTER, "sh", "/rootward", *arguments,
                   cwd=self.folder, **options)

    def stacks(self):
        return parse_folded(self.read("export", "--format", "folded").stdout)
