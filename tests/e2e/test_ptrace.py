"""Sampling through ptrace, as an ordinary user under a filter that refuses perf_event_open and bpf."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import test_go
import test_java
import test_node
import test_python
import test_stacks
from harness import PARANOID, PROGRAMS, ROOTWARD, folded, info, needs_root, rootward, run, weight, whole_share
from known_path import exact_share
from processes import eventually, running

AS_USER = "setpriv --reuid 65534 --regid 65534 --clear-groups".split() if os.geteuid() == 0 else []
DATA = "rootward.data"

# Thousands of stops a second, so that rare moments are met.
OFTEN = ("-F", 5000, "--copy-share", 100)


@pytest.fixture(autouse=True)
def in_open_folder(in_scratch_folder, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        shutil.copy(ROOTWARD, folder)
        yield


@pytest.fixture
def confined(compiled):
    """The words that run rootward as an ordinary user who may not make those calls."""
    return lambda calls="perf_event_open,bpf": [*AS_USER, compiled("forbid_calls.c"), calls, "./rootward"]


@pytest.fixture
def record(confined):
    return lambda *arguments, **options: run(*confined(), "record", *arguments, **options)


def notes(done):
    return re.findall(r"note: (.*)", done.stderr)


def is_unsampled(stack, reason=""):
    return stack[1].startswith(f"[not sampled: {reason}")


def seconds(holds=lambda stack: True):
    return weight(folded(DATA, "--weight", "value"), holds) / 1e9


def test_a_flame_graph_needs_no_setting(confined, compiled):
    done = run(*confined(), "flame", "--", compiled("known_path.c"), 10000, 0.5)
    [note] = [note for note in notes(done) if "ptrace" in note]
    assert re.search("through ptrace, 99 times a second, without kernel frames.*seccomp.*--cap-add", note)
    assert Path("flame.html").exists() and info(DATA)["properties"]["capture"] == "ptrace"
    assert exact_share(folded(DATA), 10000) == 1
    assert seconds() == pytest.approx(float(done.stdout.split()[-1]), abs=0.15)


def test_a_filter_that_refuses_only_bpf_leaves_the_dumps(confined, compiled):
    if PARANOID > 2:
        pytest.skip("perf_event_paranoid allows an ordinary user no dumps")
    done = run(*confined("bpf"), "record", "--", compiled("known_path.c"), 300, 0.1)
    [note] = [note for note in notes(done) if "64 KiB dump" in note]
    assert "a seccomp filter forbids the bpf system call" in note and "--cap-add BPF" in note
    assert info(DATA)["properties"]["capture"] == "dump" and exact_share(folded(DATA), 300) == 1


@pytest.mark.starves_sanitizers
def test_a_filter_that_refuses_ptrace_too_is_explained(confined):
    command = confined("perf_event_open,bpf,ptrace")
    said = run(*command, "record", "--", "touch", "ran", status=1).stderr
    assert "forbids perf_event_open, and a seccomp filter forbids ptrace" in said
    assert "--cap-add PERFMON" in said and "--cap-add SYS_PTRACE" in said
    assert os.listdir() == ["rootward"]
    assert json.loads(run(*command, "doctor", "--json").stdout)["default"]["path"] == "none"


def test_what_ptrace_cannot_do_is_explained(record):
    assert "seccomp" in record("-e", "page-faults", "true", status=1).stderr
    for options in (["-a"], ["--off-cpu"], ["-e", "cpu-clock:u"]):
        assert "does not go with" in record("--call-graph", "ptrace", *options, "true", status=2).stderr


def test_the_doctor_names_the_way(confined):
    report = json.loads(run(*confined(), "doctor", "--json").stdout)
    assert report["default"]["path"] == "ptrace" and "seccomp" in report["default"]["cause"]
    assert report["paths"]["ptrace"]["works"] and not report["paths"]["dump"]["works"]
    assert re.search("records through ptrace.*\n.*seccomp.*\n.*--cap-add", run(*confined(), "doctor").stdout)
    if PARANOID <= 2:
        assert json.loads(run(*confined("bpf"), "doctor", "--json").stdout)["default"]["path"] == "dump"


@pytest.mark.parametrize("shape", ["on_signal_stack", "fiber", "threads", "forked"])
def test_stacks_of_any_shape_are_whole(record, compiled, shape):
    record("-F", 500, "--", compiled("shapes.c"), shape)
    callers = test_stacks.callers_of_spin(DATA)
    assert callers and all(re.fullmatch(test_stacks.SHAPES[shape], each) for each in callers)


def test_a_stack_beyond_the_budget_is_marked(record, compiled):
    record("--stack-budget", "64K", "--", compiled("known_path.c"), 3000, 0.1)
    assert {stack[1] for stack in folded(DATA) if "spin" in stack} == {"[truncated: budget]"}


def test_children_execs_and_orphans_are_followed(record, compiled):
    program = compiled("known_path.c")
    script = f"({program} 5 0.1 &) | cat; {program} 6 0.1; exec {program} 7 0.1"
    record("-F", 500, "--", "sh", "-c", script)
    depths = {stack.count("left") + stack.count("right") for stack in folded(DATA) if "spin" in stack}
    assert depths == {5, 6, 7}
    record("-F", 500, "--no-inherit", "--", "sh", "-c", script)
    assert exact_share(folded(DATA), 7) == 1


def test_libraries_that_take_turns_at_one_address_keep_their_names(record, compiled):
    first, second = (compiled("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DROOM={room}")
                     for name, room in (("first_one", 8), ("other_one", 500)))
    printed = record(*OFTEN, "--", compiled("turns.c"), 0.5, first, second).stdout
    assert len(set(printed.split())) == 1
    found = {stack[-3:] for stack in folded(DATA) if stack[-1] in ("in_first", "in_second")}
    assert found == {("enter", "first_one", "in_first"), ("enter", "other_one", "in_second")}


def test_a_library_that_is_overwritten_in_place_gets_its_new_names(record, compiled):
    sources = [compiled("reloaded.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("older", "newer")]
    record("--", compiled("reloaded.c"), "./library.so", *sources)
    found = {stack[stack.index(run):][:2] for stack in folded(DATA) for run in ("run_first", "run_second")
             if run in stack[:-1]}
    assert ("run_second", "newer") in found and not found & {("run_second", "older"), ("run_first", "newer")}


def test_a_running_process_is_sampled_and_left_running(record, compiled):
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > 0:
        pytest.skip("Yama keeps an ordinary user from tracing a running process")
    with running(*AS_USER, compiled("shapes.c"), "endless") as program:
        record("-F", 500, "-p", program.pid, "--for", "0.5s")
        status = Path(f"/proc/{program.pid}/status")
        eventually(lambda: re.search(r"State:\t[RS].*TracerPid:\t0", status.read_text(), re.S))
    stacks = folded(DATA)
    assert {"endless", "short_thread"} <= {name for stack in stacks for name in stack}
    assert whole_share(info(DATA)) == 1


@needs_root
def test_another_users_process_is_explained(record):
    with running("sh", "-c", "echo; exec sleep 100") as program:
        assert "belongs to another user" in record("-p", program.pid, status=1).stderr


@pytest.mark.parametrize("threads", [1, 6])
def test_shares_are_those_of_the_threads_own_clocks(record, compiled, threads):
    printed = record("-F", 999, "--", compiled("phases.c"), 1.5, threads).stdout
    used = {name: float(value) for name, value in map(str.split, printed.splitlines())}
    stacks = folded(DATA, "--weight", "value")
    assert weight(stacks) / 1e9 == pytest.approx(sum(used.values()), rel=0.05)
    for name, value in used.items():
        share = weight(stacks, lambda stack: name in stack) / weight(stacks)
        assert share == pytest.approx(value / sum(used.values()), abs=0.06), name


@needs_root
@pytest.mark.slow
def test_a_recorder_with_priority_meets_short_bursts(compiled):
    """They take a quarter of the time. Ticks that wait for a burst's end give them an eighth."""
    rootward("record", "--call-graph", "ptrace", "-F", 299, "-o", DATA, "--", compiled("phases.c"), 4, 1)
    assert seconds(lambda stack: "bursts" in stack) > 0.17 * seconds()


@pytest.mark.parametrize("copies", [1, 5])
def test_system_calls_get_no_more_than_their_share(record, compiled, copies):
    """A hundredth of spin's time goes to reading its clock, which is also where the scheduler preempts it."""
    script = f"for i in $(seq {copies}); do {compiled('known_path.c')} 5 {1 / copies} & done; wait"
    record("-F", 300, "--", "sh", "-c", script)
    assert seconds(lambda stack: stack[-1] == "spin") > 0.7 * seconds(lambda stack: "spin" in stack)


def test_the_time_of_brief_processes_is_marked(record, compiled):
    printed = record("--", compiled("shares.c"), "processes", 300, 1000).stdout
    used = float(printed.split()[-1])
    assert seconds() == pytest.approx(used, abs=0.25)
    assert seconds(is_unsampled) > 0.1 * used


@pytest.mark.parametrize("scene", ["timeouts", "sockets", "devices", "pipes", "streams", "signals", "alarms",
                                   "jobs", "traced"])
def test_the_program_notices_nothing(record, compiled, scene):
    done = record(*OFTEN, "--", compiled("undisturbed.c"), 0.5, scene, status=None)
    assert done.returncode == 0, done.stdout + done.stderr
    assert seconds() > 0


@needs_root
def test_a_set_user_id_program_gets_its_privileges(compiled):
    os.chown(shutil.copy(compiled("undisturbed.c"), "privileged"), 12345, 12345)
    os.chmod("privileged", 0o4755)
    run(*AS_USER, "./rootward", "record", "--call-graph", "ptrace", *OFTEN,
        "--", compiled("undisturbed.c"), 0.7, "privileges")
    assert seconds(lambda stack: "work" in stack) > 0


def test_a_debugger_keeps_its_program(record, compiled):
    record(*OFTEN, "--", "strace", "-o", "calls", "-e", "trace=write", compiled("known_path.c"), 5, 0.2)
    assert "exited with 0" in Path("calls").read_text()
    assert seconds(lambda stack: is_unsampled(stack, "traced by another program")) > 0.1


def test_leak_sanitizer_can_stop_its_threads(record, compiled):
    program = compiled("known_path.c", "-fsanitize=leak")
    done = record(*OFTEN, "--", "sh", "-ec", f"for i in $(seq 30); do {program} 5 0.005; done")
    assert "Sanitizer" not in done.stderr and seconds(lambda stack: "spin" in stack) > 0


@pytest.mark.parametrize("script, status", [("exit 5", 5), ("kill -SEGV $$", 139)])
def test_the_exit_status_passes_through(record, script, status):
    record("--", "sh", "-c", script, status=status)


@contextlib.contextmanager
def recorder_of(command, *program):
    """The helper is the program's parent. Its id is left in a file."""
    words = [*command, "record", *OFTEN, "--", "sh", "-c", 'echo $PPID >helper; exec "$@"', "sh", *program]
    with running(*words, text=True, stderr=subprocess.PIPE, start_new_session=True) as recorder:
        try:
            yield recorder
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(recorder.pid, signal.SIGKILL)


def helper_id():
    return int(Path("helper").read_text())


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_the_program_goes_on_unharmed_without_us(confined, compiled, number):
    for scene in ("streams", "pipes", "devices", "timeouts"):
        with recorder_of(confined(), compiled("undisturbed.c"), 0.2, scene) as recorder:
            helper = Path(f"/proc/{helper_id()}/stat")
            time.sleep(0.05)
            recorder.send_signal(number)
            assert recorder.stdout.readline().startswith(scene)
            recorder.kill()

            def has_ended():
                with contextlib.suppress(OSError):
                    return ") Z" in helper.read_text()
                return True

            eventually(has_ended)


def test_the_program_outlives_a_killed_helper(confined, compiled):
    script = f"echo; {compiled('known_path.c')} 5 0.3; exit 9"
    with recorder_of(confined(), "sh", "-c", script) as recorder:
        time.sleep(0.05)
        os.kill(helper_id(), signal.SIGKILL)
        assert recorder.wait(60) == 9 and "'ptrace-helper' was killed" in recorder.stderr.read()


def test_python_has_its_functions(record):
    script = shutil.copy(test_python.SCRIPT, os.getcwd())
    done = record("-F", 500, "--", test_python.python("3.11"), script, *test_python.PLACES)
    test_python.assert_stacks_are_the_printed_callers(DATA, done.stdout)


@pytest.mark.slow
def test_go_has_its_goroutines_and_switches(record, tmp_path):
    program = shutil.copy(test_go.build_go(tmp_path, "1.19", "stacks"), os.getcwd())
    record("-F", 500, "--", "sh", "-c", '"$0" deep inlining 2>callers', program)
    test_go.assert_stacks_are_the_printed_callers(DATA, Path("callers").read_text())
    record("-F", 3000, "--copy-share", 100, "--", program, *test_go.SWITCHES)
    test_go.assert_stacks_cross_the_switches(DATA)


@pytest.mark.slow
def test_node_has_its_functions(record):
    record("-F", 500, "--", "node", shutil.copy(test_node.CALLS, os.getcwd()), 1500, 0.3)
    test_node.assert_javascript_frames_are_in_order(DATA)
    assert not list(Path().glob("isolate-*"))


@pytest.mark.slow
def test_java_has_its_methods(record):
    run("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", PROGRAMS / "java" / "Stacks.java")
    scenes = ("inlining", "deoptimisation")
    printed = record("-F", 500, "--", "java", *test_java.SHOW_ALL, "Stacks", 20_000_000, *scenes).stdout
    test_java.check_against_printed(DATA, printed, scenes)
