"""The record command as a user meets it: its program, its file, its targets and its errors."""

import json
import os
import pty
import re
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, ROOTWARD, folded, info, needs_root, rootward, run, weight, whole_share
from known_path import exact_share
from processes import await_samples, running


def has(*frames):
    return lambda stack: all(frame in stack for frame in frames)


def test_input_output_and_status_pass_through():
    done = rootward("record", "--", "sh", "-c", "cat; echo oops >&2; exit 7", input="hello", status=7)
    assert done.stdout == "hello" and done.stderr.startswith("oops\n")
    rootward("record", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)


def test_the_command_starts_as_it_would_without_us():
    look = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n; nice; ls /proc/self/fd"]
    assert rootward("record", "--", *look).stdout == run(*look).stdout


def test_the_command_inherits_ignored_signals():
    ignoring, look = ["env", "--ignore-signal=CHLD,INT"], ["grep", "^SigIgn", "/proc/self/status"]
    assert run(*ignoring, ROOTWARD, "record", "--", *look).stdout == run(*ignoring, *look).stdout


@pytest.mark.parametrize("name", ["QUIT", "USR1"])
def test_a_signal_that_the_command_survives_ends_nothing(name):
    script = f"trap '' {name}; kill -{name} 0; sleep 1.3; exit 7"
    assert "wrote" in rootward("record", "--", "sh", "-c", script, start_new_session=True, status=7).stderr


def test_a_background_job_ignores_ctrl_c():
    terminal, line = pty.openpty()
    command = ["env", "--ignore-signal=INT", "setsid", "-c", ROOTWARD, "record", "--",
               "sh", "-c", "echo ready; sleep 1.5; exit 7"]
    with running(*command, stdin=line) as recorder:
        os.write(terminal, b"\x03")
        assert recorder.wait(60) == 7


def test_the_summary(compiled):
    summary = rootward("record", "--", compiled("known_path.c"), 100, 0.1).stderr
    assert re.search(r"\d+ samples, 0 lost.*; [\d.]+% whole.*; deepest stack 1\d\d frames", summary)


def test_the_file_is_private_and_the_old_one_is_kept():
    Path("rootward.data").write_text("precious")
    rootward("record", "--", "true")
    assert stat.S_IMODE(os.stat("rootward.data").st_mode) == 0o600
    assert Path("rootward.data.old").read_text() == "precious"
    assert sorted(os.listdir()) == ["rootward.data", "rootward.data.old"]


def test_a_missing_command_disturbs_nothing():
    Path("rootward.data").write_text("precious")
    assert "no-such-thing: command not found" in rootward("record", "--", "no-such-thing", status=1).stderr
    assert os.listdir() == ["rootward.data"] and Path("rootward.data").read_text() == "precious"


@pytest.mark.parametrize("output", ["missing/x.data", ".", "/dev/full"])
def test_an_unwritable_output_is_found_before_the_command_runs(output):
    assert f"cannot write {output}" in rootward("record", "-o", output, "--", "touch", "ran", status=1).stderr
    assert os.listdir() == []


@pytest.mark.parametrize("arguments, message", [
    ("", "nothing to record"), ("-F 0 true", "above 0"), ("-F 9 -c 9 true", "both set the rate"),
    ("--call-graph no true", "auto, fp"), ("--call-graph dwarf,1M true", "65,528"), ("-p 0", "not a process"),
    ("--for soon true", "length of time"), ("-e cpu-clock:z true", "modifier"),
    ("-C 9999 true", "not online"), ("--stack-budget 1 true", "4 KiB"),
    ("--raise-limit true", "--call-graph fp"), ("--bogus true", "--bogus"),
    ("--user no-such-user true", "no user"), ("-a -p 1", "do not go with"),
    ("-o cpu.pb.gz true", "needs --rotate"), ("-e openat -c 5 true", "all traced")])
def test_wrong_usage(arguments, message):
    assert message in rootward("record", *arguments.split(), status=2).stderr


def test_a_process_that_does_not_exist():
    said = rootward("record", "-p", 4999999, status=1).stderr
    assert "no process or thread 4999999" in said and "Ctrl-C" not in said


def test_a_recording_to_a_pipe(compiled):
    done = rootward("record", "-o", "-", "--", compiled("known_path.c"), 20, 0.05, text=False)
    assert b"cpu " in done.stderr
    Path("piped").write_bytes(done.stdout)
    assert exact_share(folded("piped"), 20) == 1


def test_it_opens_without_the_binary_and_holds_no_stack_bytes(compiled, record):
    shutil.copy(compiled("known_path.c"), "copy")
    secret = "a-secret-in-the-environment"
    path = record("--", "./copy", 20, 0.05, env={**os.environ, "SECRET": secret})
    os.unlink("copy")
    assert exact_share(folded(path), 20) == 1
    chunks = path.read_bytes().split(b"\x89RWC")[1:]
    content = run("zstd", "-d", input=b"".join(chunk[20:] for chunk in chunks), text=False).stdout
    assert b"enter_0" in content and secret.encode() not in content


def test_the_first_format_version_still_opens():
    path = ROOT / "tests" / "fixtures" / "version-1.data"
    assert info(path)["lost"] == 0
    assert folded(path) == folded(path.with_suffix(".folded"))
    assert exact_share(folded(path, "--no-inline"), 40) == 1


def test_ctrl_c_on_a_terminal_finishes_the_file(compiled):
    terminal, line = pty.openpty()
    # A background job inherits an ignored SIGINT.
    command = ["env", "--default-signal=INT", "setsid", "-c", ROOTWARD, "record", "--",
               compiled("shapes.c"), "endless"]
    with running(*command, stdin=line) as recorder:
        await_samples("rootward.data")
        os.write(terminal, b"\x03")
        assert recorder.wait(60) == 128 + signal.SIGINT
    assert not any("unfinished" in note for note in info("rootward.data")["notes"])


def test_for_ends_a_launched_command(compiled, record):
    assert info(record("--for", "500ms", "--", compiled("shapes.c"), "endless"))["samples"] > 0


def test_attaching_follows_new_threads_and_leaves_the_process_as_it_was(compiled, record):
    def state(pid):
        return re.findall(r"^(?:TracerPid|SigIgn|Seccomp).*", Path(f"/proc/{pid}/status").read_text(), re.M)

    with running(compiled("shapes.c"), "endless") as target:
        before = state(target.pid)
        process = record("-p", target.pid, "--for", "1s")
        thread = record("-t", target.pid, "--for", "1s")
        assert state(target.pid) == before and target.poll() is None
    assert whole_share(info(process)) > 0.99
    assert weight(folded(process), has("short_thread")) > 0 and weight(folded(process), has("endless")) > 0
    assert weight(folded(thread), has("short_thread")) == 0 and weight(folded(thread), has("endless")) > 0


def test_attaching_ends_with_the_process_even_if_its_file_was_deleted(compiled, record):
    shutil.copy(compiled("known_path.c"), "gone")
    with subprocess.Popen(["./gone", "30", "1.5"], stdout=subprocess.DEVNULL) as target:
        os.unlink("gone")
        assert exact_share(folded(record("-p", target.pid)), 30) == 1


@needs_root
@pytest.mark.parametrize("mode", ["auto", "dwarf"])
def test_several_events_at_once(compiled, record, mode):
    program = compiled("shapes.c", "-no-pie")
    breakpoint = "mem:0x" + re.search(r"(\w+) b watched", run("nm", program).stdout)[1] + "/8:w:u"
    path = record("--call-graph", mode, "-e", "cpu-clock,page-faults/period=5/", "-e", "context-switches",
                  "-e", breakpoint, "--", program, "several")
    assert weight(folded(path, "--event", breakpoint), has("_start", "writes")) == 77
    faults = folded(path, "--event", "page-faults/period=5/", "--weight", "value")
    assert weight(faults, has("_start", "faults")) == pytest.approx(500, abs=15)
    assert weight(folded(path, "--event", "context-switches"), has("_start", "sleeps")) >= 20
    assert weight(folded(path), has("_start", "work", "spin")) > 0


@needs_root
def test_a_process_in_other_namespaces_gets_its_names(compiled, record):
    os.mkdir("private")
    script = "mount -t tmpfs t private && cp $0 private/hidden && private/hidden 40 0.2"
    path = record("--", "unshare", "--mount", "--pid", "--fork", "sh", "-c", script, compiled("known_path.c"))
    assert os.listdir("private") == []
    assert exact_share(folded(path, "--comm", "hidden"), 40) == 1


@needs_root
def test_recording_from_inside_a_pid_namespace(compiled):
    run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", '"$@"; exit $?', "sh",
        ROOTWARD, "record", "--", compiled("known_path.c"), 2000, 0.1)
    assert info("rootward.data")["properties"]["capture"] == "bpf"
    assert exact_share(folded("rootward.data"), 2000) == 1


@needs_root
def test_user_and_the_owner_under_sudo():
    sudo = {**os.environ, "SUDO_UID": "65534", "SUDO_GID": "65534"}
    assert rootward("record", "--user", "nobody", "--", "id", "-un", env=sudo).stdout == "nobody\n"
    assert os.stat("rootward.data").st_uid == 65534


@pytest.mark.starves_sanitizers
def test_too_few_descriptors_are_explained():
    events = "cpu-clock,task-clock,faults,minor-faults,major-faults,alignment-faults,emulation-faults"
    limit = 12 + 3 * os.cpu_count()
    done = run("prlimit", f"--nofile={limit}", ROOTWARD, "record", "--call-graph", "fp", "-e", events, "true",
               status=1)
    assert "too many open files" in done.stderr and "ulimit -n" in done.stderr


@needs_root
def test_doctor():
    report = json.loads(rootward("doctor", "--json", "--max-stack", 131064).stdout)
    assert report["paths"]["bpf"]["works"] and report["paths"]["bpf"]["max_bytes"] == 8 << 20
    limit = int(Path("/proc/sys/kernel/perf_event_max_stack").read_text())
    assert report["sysctls"]["kernel.perf_event_max_stack"] == limit
    assert {"depth": 131064, "bytes_per_cpu": 4194336, "possible": False} in report["chain_memory"]
    assert set(report["hardware"]) == {"pmu", "lbr", "bts", "pt"}
    assert re.search(r"yes +bpf", rootward("doctor").stdout)
