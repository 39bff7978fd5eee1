"""System calls, tracepoints and uprobes of processes that the tests start."""

import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, needs_root, rootward, run, weight
from tracing import (START, attached, functions, parse_objects, server, started, summary, traced_lines,
                     traced_objects)

pytestmark = needs_root


@pytest.fixture
def traced(compiled):
    return compiled("trace/traced.c")


def test_counts_and_errors_equal_straces():
    command = ["sh", "-c", "ls -lR /usr/include/asm-generic /missing >/dev/null 2>&1; exec cat /etc/passwd"]
    calls = Path("strace.txt")
    run("strace", "-f", "-qq", "-e", "signal=none", "-o", calls, *command)
    counts = Counter(re.findall(r"^\d+ +(\w+)\(", calls.read_text(), re.MULTILINE))
    errors = Counter(re.findall(r"^\d+ +(?:<\.\.\. )?(\w+).* = -1 E", calls.read_text(), re.MULTILINE))
    rows = summary("--", *command)
    assert {name: row["count"] for name, row in rows.items()} == counts
    assert {name: row["errors"] for name, row in rows.items() if row["errors"]} == errors


def test_lines_decode_arguments_and_escape_them(traced):
    output = rootward("trace", "--", traced, "files").stdout
    for expected in (
        f'execve(path: "{traced}", argv: ["{traced}", "files"], envp: 0x',
        r'openat(dirfd: AT_FDCWD, path: "odd \"name\"\n\x1b[31m", flags: O_WRONLY|O_CREAT|O_TRUNC|O_CLOEXEC, '
        "mode: 0640) = 3",
        f'write(fd: 3, buf: "{"x" * 128}"..., count: 300) = 300',
        'path: "/missing", flags: O_RDONLY, mode: 0) = -1 ENOENT (No such file or directory)',
        "pipe2(fds: [4, 5], flags: O_NONBLOCK) = 0",
        r'read(fd: 4, buf: "ping\n", count: 99) = 5',
        "socket(domain: AF_UNIX, type: SOCK_STREAM, protocol: 0) = 6",
        'connect(sockfd: 6, addr: "absent.socket", addrlen: 110) = -1 ENOENT',
        "length: 11, prot: PROT_READ, flags: MAP_SHARED, fd: 7, offset: 0) = 0x",
        'access(path: "/untouched", mode: F_OK)',
        f'chdir(path: "{"/" * 299}") = 0',
        "exit_group(status: 0) = ?",
    ):
        assert expected in output
    assert "\x1b" not in output


def test_an_interrupted_call_is_begun_and_then_continued(traced):
    lines = traced_lines("-e", "clock_nanosleep,sched:sched_switch", "--stack", "--", traced, "naps", 1)
    assert [line.time for line in lines] == sorted(line.time for line in lines)
    begun, continued = (index for index, line in enumerate(lines) if "clock_nanosleep(" in line.text)
    assert lines[begun].text.endswith(") ...") and "duration: 0.020000000s" in lines[begun].text
    assert lines[continued].text.startswith("... [continued] ") and float(lines[continued].milliseconds) >= 20
    switch = next(line for line in lines[begun:continued] if "prev_state: 1," in line.text)
    assert switch.text.startswith('sched:sched_switch(prev_comm: "traced", prev_pid: ')
    assert switch.frames[0].startswith("__schedule+0x") and switch.frames[-1].startswith("_start+0x")
    assert switch.frames[-len(lines[begun].frames):] == lines[begun].frames


def test_offsets_and_modules_agree_with_objdump(traced):
    (line,) = traced_lines("-e", f"uprobe:{traced}:leaf", "--stack", "--", traced, "calls")
    code = run("objdump", "-d", "--disassemble=caller", "--no-show-raw-insn", traced).stdout
    start = int(re.search(r"(\w+) <caller>:", code)[1], 16)
    after_call = int(re.search(r"call .*<leaf>\n +(\w+):", code)[1], 16)
    assert line.frames[:2] == [f"leaf+0x0 ({traced})", f"caller+{after_call - start:#x} ({traced})"]


def test_filters_keep_slow_or_failed_calls(traced):
    slow = traced_objects("--duration", 19.5, "--stack", "--", traced, "naps", 3)
    assert all(hit["duration_ns"] >= 19.5e6 for hit in slow)
    naps = [hit for hit in slow if hit["event"] == "clock_nanosleep"]
    assert len(naps) == 3 and all(functions(hit)[:6] == (*START, "descend", "nap") for hit in naps)
    everything = traced_objects("--", traced, "files")
    failed = traced_objects("--failed", "--", traced, "files")
    assert [(hit["event"], hit["error"], hit["args"].get("path")) for hit in failed] == [
        (hit["event"], hit["error"], hit["args"].get("path")) for hit in everything if "error" in hit]
    assert [hit["time_ns"] for hit in everything] == sorted(hit["time_ns"] for hit in everything)


def test_summary_has_percentiles(traced):
    row = summary("-e", "*sleep", "--", traced, "naps", 4)["clock_nanosleep"]
    assert (row["count"], row["errors"]) == (4, 0)
    assert 20e6 <= row["min_ns"] <= row["p50_ns"] <= row["p99_ns"] == row["max_ns"] < row["total_ns"]
    table = rootward("trace", "-s", "-e", "getppid", "--", traced, "syscalls", 1500).stdout
    assert re.search(r"count +errors +total +min +p50 +p90 +p99 +max +event\n *1,500 +0 .* getppid", table)


@pytest.mark.parametrize("kind", ["uprobe", "uretprobe"])
def test_each_call_400_deep_gives_one_whole_stack(traced, kind):
    rootward("trace", "-e", f"{kind}:{traced}:leaf", "-o", "hits", "--", traced, "calls", 2000, 400)
    assert folded("hits", "--no-inline") == {("traced", *START, *["descend"] * 400, "caller", "leaf"): 2000}
    assert (info("hits")["whole"], info("hits")["lost"]) == (2000, 0)


def test_return_probes_leave_stacks_whole(traced, record):
    probes = f"uretprobe:{traced}:descend,uretprobe:{traced}:caller,uprobe:{traced}:leaf"
    hits = traced_objects("-e", probes, "--stack", "--", traced, "jumps", 1, 2)
    outer = (*START, "descend", "descend", "jumps")
    assert [functions(hit) for hit in hits][:3] == [(*outer, *["descend"] * 3, "caller", "leaf"),
                                                    (*outer, *["descend"] * 3, "caller"),
                                                    (*outer, *["descend"] * 3)]
    recording = record("-e", f"cpu-clock,uretprobe:{traced}:descend", "--", traced, "work", 100, 20)
    stacks = folded(recording, "--event", "cpu-clock", "--no-inline")
    spinning = [stack for stack in stacks if "spin" in stack]
    assert spinning and all(stack[:26] == ("traced", *START, *["descend"] * 20, "work") for stack in spinning)


def test_probes_show_typed_arguments_and_results(traced):
    hits = traced_objects("-e", f"uretprobe:{traced}:leaf/args=ls,returns=l/", "--", traced, "calls", 3)
    assert [(hit["args"], hit["result"]) for hit in hits] == [
        ({"arg0": i, "arg1": "hello"}, 2 * i) for i in range(3)]
    hits = traced_objects("-e", f"usdt:{traced}:traced:tick/args=ldds/", "--", traced, "markers", 2)
    assert [list(hit["args"].values()) for hit in hits] == [[0, -7, 42, "marked"], [1, -7, 42, "marked"]]


def test_cpp_names_and_semaphores(compiled):
    program = compiled("trace/overloads.cc")
    rows = summary("-e", "uprobe:overloads:shop::price,uprobe:overloads:shop::Pair<int, char>::add",
                   "-e", "usdt:overloads:shop:*", "--", program)
    assert {name.split(":", 2)[2]: row["count"] for name, row in rows.items()} == {
        "shop::price": 2, "shop::Pair<int, char>::add": 1, "shop:sale": 1}
    assert rootward("list", f"uprobe:{program}:shop::p*").stdout == f"uprobe:{program}:shop::price\n"


def test_an_argument_can_be_the_value(traced, record):
    recording = record("-e", "uprobe:libc:malloc/bytes=arg0/", "--", traced, "malloc", 500)
    stacks = folded(recording, "--weight", "value")
    assert weight(stacks, lambda stack: "allocate" in stack) == 50000
    assert summary("-e", "write/bytes=retval/", "--", traced, "files")["write"]["value"] == 316


def test_terms_choose_the_stacks(traced):
    events = "getppid/max-stack=2/,exit_group/call-graph=fp/,execve"
    lines = traced_lines("-e", events, "--", traced, "syscalls")
    names = [[frame.split("+")[0] for frame in line.frames] for line in lines]
    assert names[:2] == [[], ["syscall", "ask_parent", "[truncated: max-stack]"]] and names[2][-1] == "_start"


def test_uprobes_reach_threads_and_children(traced):
    hits = traced_objects("-e", f"uprobe:{traced}:leaf", "--stack", "--", traced, "family", 25)
    assert list(Counter(hit["tid"] for hit in hits).values()) == [25] * 4
    assert not any("truncated" in hit for hit in hits)


def test_an_exec_from_a_thread_is_one_call(traced):
    hits = traced_objects("-e", "execve", "--", traced, "thread-execs")
    assert [(hit["args"]["argv"][-1], hit["result"]) for hit in hits] == [
        ("thread-execs", 0), ("from a thread", 0)]


def first_byte_of_leaf(pid, program):
    offset = int(re.search(r"(\w+) T leaf", run("nm", program).stdout)[1], 16)
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16) + offset)
        return memory.read(1)


def test_other_processes_are_neither_shown_nor_probed(traced):
    with server(traced, 7) as target, server(traced, 100) as other:
        events = f"getppid,read,syscalls:sys_enter_getppid,uprobe:{traced}:leaf"
        with attached("trace", "--json", "-e", events, "-p", target.pid) as tracer:
            assert first_byte_of_leaf(target.pid, traced) == b"\xcc" != first_byte_of_leaf(other.pid, traced)
            other.communicate("\n")
            target.communicate("\n")
            hits = parse_objects(tracer.communicate()[0])
    assert {hit["pid"] for hit in hits} == {target.pid}
    assert sorted(Counter(hit["event"] for hit in hits).values()) == [1, 7, 7, 7]


def test_other_tracers_see_what_they_would(traced):
    events = "getppid,syscalls:sys_enter_getppid,raw_syscalls:sys_enter"
    with server(traced) as idle, attached("trace", "-e", events, "-p", idle.pid):
        rows = summary("-e", events, "--", traced, "syscalls", 50)
    assert rows["getppid"]["count"] == rows["syscalls:sys_enter_getppid"]["count"] == 50


def test_a_killed_tracer_leaves_no_probe(traced):
    with server(traced) as target:
        original = first_byte_of_leaf(target.pid, traced)
        with attached("trace", "-e", f"uprobe:{traced}:leaf", "-p", target.pid) as tracer:
            tracer.kill()
        while first_byte_of_leaf(target.pid, traced) != original:
            time.sleep(0.02)
        target.communicate("\n", timeout=60)
        assert target.returncode == 0


def test_a_killed_tracer_leaves_no_child_held(traced):
    script = f"echo ready; read _; {traced} calls; echo done"
    with started(ROOTWARD, "trace", "-s", "-e", f"uprobe:{traced}:leaf", "--", "sh", "-c", script) as tracer:
        assert tracer.stdout.readline() == "ready\n"
        tracer.send_signal(signal.SIGSTOP)
        os.waitpid(tracer.pid, os.WUNTRACED)
        print(file=tracer.stdin, flush=True)
        time.sleep(0.1)
        tracer.kill()
        assert tracer.communicate(timeout=60)[0] == "done\n"


def test_every_lost_event_is_counted(traced):
    script = f"kill -STOP $PPID; {traced} syscalls 30000 50; kill -CONT $PPID"
    done = rootward("trace", "-e", "getppid", "--buffer", "1M", "--stack-budget", "64K", "-o", "hits", "--",
                    "sh", "-c", script)
    facts = info("hits")
    own = weight(folded("hits"), lambda stack: stack[0] == "sh")
    assert facts["lost"] > 0 and facts["samples"] - own + facts["lost"] == 30000
    assert f"{facts['lost']:,} lost" in done.stderr and "--buffer" in done.stderr


def test_the_trace_ends_with_its_reader():
    done = run("sh", "-c", f"{ROOTWARD} trace -- sh -c 'while echo; do sleep .1; done' | head -1", timeout=60)
    assert "Standard output was closed" in done.stderr


def test_a_recording_outlasts_the_reader_of_its_lines(traced):
    script = f"{traced} syscalls 1 5; sleep 0.5; {traced} syscalls 20 5"
    run("sh", "-c", f"{ROOTWARD} trace -e getppid --stack -o hits -- sh -c '{script}' | head -1")
    assert weight(folded("hits"), lambda stack: stack[0] != "sh") == 21


def test_the_commands_status_is_passed_on():
    rootward("trace", "-e", "exit_group", "--", "sh", "-c", "exit 7", status=7)


def test_list():
    assert {"openat", "cpu-clock", "sched:sched_switch"} <= set(rootward("list").stdout.split())
    assert rootward("list", "opena?").stdout == "openat\n"
    assert "uprobe:libc:calloc" in rootward("list", "uprobe:libc:*alloc").stdout.split()
    assert "openat" in rootward("list", "opnat", status=1).stderr


@pytest.mark.parametrize("event, status, hint", [
    ("opnat", 2, "Did you mean openat"),
    ("sched_switch", 2, "sched:sched_switch"),
    ("sched:sched_swich", 2, "Did you mean sched:sched_switch"),
    ("cpu-clock", 2, "rootward record -e cpu-clock"),
    ("uprobe:libc:maloc", 2, "Did you mean malloc"),
    ("uprobe:libcc:malloc", 2, "libc"),
    ("uprobe:libc", 2, "uprobe:BINARY:FUNCTION"),
    ("uprobe:/etc/passwd:main", 1, "ELF"),
    ("uprobe:libc:strlen", 1, "__strlen_*"),
    ("usdt:/bin/true:a:b", 1, "no USDT markers"),
    ("read/bytes=size/", 2, "retval fd buf count"),
    ("read/max-stack=2", 2, "closing slash"),
    ("read/period=2/", 2, "The terms are"),
    ("uprobe:libc:malloc/args=q/", 2, "a letter for each"),
])
def test_a_bad_event_gets_its_remedy_before_anything_runs(event, status, hint):
    assert hint in rootward("trace", "-e", event, "--", "touch", "ran", status=status).stderr
    assert not Path("ran").exists()


def test_a_missing_privilege_is_named():
    done = run("setpriv", "--bounding-set=-all", "--inh-caps=-all", ROOTWARD, "trace", "--", "true", status=1)
    assert "CAP_BPF" in done.stderr and "sudo" in done.stderr
