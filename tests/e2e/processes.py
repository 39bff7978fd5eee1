"""Programs and recorders that run while a test watches."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from harness import rootward


@contextlib.contextmanager
def running(*command, **options):
    """A process, once it has printed a line."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, **options) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def outlasting(*command):
    """For a program that stays until the recorder has exited, as tests/programs/outlast.* do."""
    return ["sh", "-c", 'trap "exit 0" USR1; exec 3<&0; RECORDER=$PPID "$@" <&3 & wait $!', "sh", *command]


def eventually(holds):
    for _ in range(1200):
        if found := holds():
            return found
        time.sleep(0.05)
    raise AssertionError("it did not come about in a minute")


def await_samples(path):
    """Waits until the recording that is being written has samples."""
    def has_samples():
        done = rootward("info", path, "--json", status=None)
        return done.stdout and json.loads(done.stdout)["samples"] > 50

    eventually(has_samples)


def stolen_seconds():
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def record_cpu_clock(*arguments, **options):
    """Records a program that prints its CPU time last. Gives the outcome, and the seconds to expect.

    The timer runs on while a guest's host takes the CPU away, and the program's own clock does not.
    It cannot tick while an interrupt outlasts its period, which a program may print as "overrun".
    """
    before = stolen_seconds()
    done = rootward("record", "-e", "cpu-clock", *arguments, **options)
    stolen = stolen_seconds() - before
    cpu = float(done.stdout.split()[-1])
    overrun = sum(map(float, re.findall(r"overrun (\S+)", done.stdout)))
    least, most = (cpu - overrun) * 0.9, cpu * 1.1 + stolen
    return done, pytest.approx((least + most) / 2, abs=(most - least) / 2)
