"""A launched command gets each signal exactly once, however it was sent."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOTWARD
from processes import eventually, running


def is_stopped(pid):
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


@pytest.mark.parametrize("number,way,options", [
    (signal.SIGTERM, "group", []), (signal.SIGTERM, "recorder", []), (signal.SIGTERM, "group", ["alone"]),
    (signal.SIGINT, "group", []), (signal.SIGINT, "terminal", []), (signal.SIGINT, "terminal", ["alone"])])
def test_a_signal_that_ends_the_recording_arrives_once(compiled, number, way, options):
    terminal, line = pty.openpty()
    # The command outlives the signal, and reads a pipe so that the test can end it.
    lifeline, held = os.pipe()
    command = ["env", "--default-signal", "setsid", "-c", ROOTWARD, "record", "--", "sh", "-c",
               f'exec "$@" </dev/fd/{lifeline}', "sh", compiled("count_signals.c"), int(number), *options]
    with running(*command, stdin=line, pass_fds=[lifeline]) as recorder:
        if way == "terminal":
            os.write(terminal, b"\x03")
        elif way == "recorder":
            recorder.send_signal(number)
        else:
            # Two signals that are pending together count as one, so the first gets time to arrive.
            recorder.send_signal(signal.SIGSTOP)
            eventually(lambda: is_stopped(recorder.pid))
            os.killpg(recorder.pid, number)
            if not options:
                assert recorder.stdout.readline() == b"signal\n"
            recorder.send_signal(signal.SIGCONT)
        recorder.wait(60)
        os.close(held)
        assert recorder.stdout.read() == (b"" if way == "group" and not options else b"signal\n")


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGUSR1])
def test_signals_to_the_group_and_to_the_recorder_each_arrive_once(compiled, number):
    command = ["env", "--default-signal", ROOTWARD, "record", "--", compiled("count_signals.c"), int(number)]
    with running(*command, stdin=subprocess.PIPE, start_new_session=True) as recorder:
        for send in (os.kill, os.kill, os.killpg):
            send(recorder.pid, number)
            assert recorder.stdout.readline() == b"signal\n"
        assert recorder.communicate(timeout=60)[0] == b"" and recorder.returncode == 0
