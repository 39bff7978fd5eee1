"""Kprobes and system-wide tracing, on real kernels under QEMU."""

import json
import re
import shutil

import guest
import pytest
from harness import folded, run, weight
from tracing import START, functions, parse_lines, parse_objects

pytestmark = pytest.mark.guest

LEAF = "uprobe:traced:leaf"
PROBES = "cat /sys/kernel/debug/kprobes/list /sys/kernel/tracing/*probe_events | wc -l"

STEPS = {
    "example": "rootward trace -e perf_event_open,kprobe:get_callchain_buffers --stack"
               " -- perf record -g usleep 1",
    "probes": f"rootward trace --json --stack -e {LEAF},uretprobe:traced:caller,kretprobe:do_sys_openat2"
              " -e sched:sched_process_exec -- /bin/traced family 3",
    "killed": f"mount -t debugfs d /sys/kernel/debug; rootward trace -e kprobe:vfs_read,{LEAF} -o killed --"
              f" sh -c 'echo $$ >pid; exec sleep 600' & until [ -s pid ]; do usleep 50000; done; {PROBES};"
              f" kill -9 $!; wait; kill $(cat pid); for i in $(seq 100); do [ $({PROBES}) = 0 ] && break;"
              f" usleep 100000; done; {PROBES}",
    "cgroup": "mkdir -p /sys/fs/cgroup/job/inner; rootward trace -s --json -C 0 -G job -e getppid,"
              f"{LEAF} -- sh -c 'traced syscalls 100; traced calls 100;"
              " echo $$ >/sys/fs/cgroup/job/inner/cgroup.procs; traced calls 3; exec traced syscalls 7'",
    "all": "sleep 600 | traced serve >ready & until [ -s ready ]; do usleep 50000; done;"
           " rootward record -a --off-cpu -e getppid -o /out/all -- traced syscalls 5; kill $!",
    "namespace": "/bin/unshare --pid --fork --mount-proc"
                 " rootward trace --json -e getppid -- sh -c 'echo $$ >/out/pid; exec traced syscalls 2'",
    "unknown": "rootward trace -e kprobe:vfs_reed -- true",
}


@pytest.fixture(scope="module", params=guest.KERNELS)
def outcome(request, compiled, tmp_path_factory):
    programs = [compiled("trace/traced.c"), "perf", "unshare"]
    return guest.boot(request.param, tmp_path_factory.mktemp("guest"), STEPS, programs)


def output(outcome, name):
    assert outcome[name].status == 0, outcome[name].stderr
    return outcome[name].stdout


def test_who_allocates_the_callchain_buffers(outcome):
    lines = parse_lines(output(outcome, "example"))
    at = next(index for index, line in enumerate(lines) if line.text.startswith("kprobe:"))
    begun, probe, continued = lines[at - 1:at + 2]
    assert re.fullmatch(r"perf_event_open\(attr: 0x\w+, pid: \d+, cpu: 0, .*\) \.\.\.", begun.text)
    assert probe.text == "kprobe:get_callchain_buffers(event_max_stack: 127)"
    assert re.fullmatch(r"\.\.\. \[continued\] perf_event_open\(.*\) = \d+", continued.text)
    names = [frame.split("+")[0] for frame in probe.frames]
    assert probe.frames[0].startswith("get_callchain_buffers+0x")
    assert names[1] == "perf_event_alloc" and names[names.index("syscall") - 1].startswith("entry_SYSCALL_64")
    assert probe.frames[names.index("syscall"):] == begun.frames
    # Debian's perf is stripped, so _start is known by its address.
    header = run("readelf", "-h", shutil.which("perf")).stdout
    entry = int(re.search(r"Entry point address: +(\w+)", header)[1], 16)
    assert names[-2:] == ["__libc_start_main", "perf"]
    assert 0 < int(re.search(r"0x\w+", probe.frames[-1])[0], 16) - entry < 64


def test_probes_of_each_kind(outcome):
    hits = parse_objects(output(outcome, "probes"))
    assert not any("truncated" in hit for hit in hits)

    def of(kind):
        return [hit for hit in hits if hit["event"].startswith(kind)]

    assert [functions(hit)[-2:] for hit in of("uprobe")] == [("caller", "leaf")] * 12
    assert [functions(hit)[-1] for hit in of("uretprobe")] == ["caller"] * 4
    assert [hit["args"]["filename"] for hit in of("sched")] == ["/bin/traced"] * 2
    libc = next(hit for hit in of("kretprobe")
                if hit["args"]["filename"].endswith("libc.so.6") and "error" not in hit)
    assert (libc["result"], functions(libc)[-2:]) == (3, ("__x64_sys_openat", "do_sys_openat2"))
    assert any(hit.get("error") == "ENOENT" for hit in of("kretprobe"))


def test_nothing_is_left_after_kill_9(outcome):
    assert outcome["killed"].stdout.split() == ["1", "0"]


def test_a_cgroup_includes_those_below_it_and_no_others(outcome):
    rows = parse_objects(output(outcome, "cgroup"))
    assert {row["event"]: row["count"] for row in rows} == {"getppid": 7, LEAF: 3}


def test_the_whole_machine_waits_and_calls(outcome):
    output(outcome, "all")
    calls = folded(outcome.files / "all", "--event", "getppid")
    assert weight(calls, lambda stack: stack[0] == "traced") == 5
    waits = folded(outcome.files / "all", "--event", "off-cpu")
    assert any("await_input" in stack and START[0] in stack for stack in waits)
    comms = {stack[0] for stack in waits}
    assert "kthreadd" in comms and "swapper" not in comms


def test_ids_are_those_of_our_pid_namespace(outcome):
    pid = int((outcome.files / "pid").read_text())
    assert pid < 10
    assert {json.loads(line)["pid"] for line in output(outcome, "namespace").splitlines()} == {pid}


def test_an_unknown_kernel_function_gets_near_matches(outcome):
    assert outcome["unknown"].status == 2 and "Did you mean vfs_read" in outcome["unknown"].stderr
