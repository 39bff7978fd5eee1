"""`rootward calls`: exact counts from probes, on programs whose calls are known by construction."""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import guest
import pytest
import toolbox
from harness import ROOTWARD, folded, info, needs_root, rootward, run, weight


def paths_of(path="rootward.data"):
    return Counter({";".join(stack[1:]): count for stack, count in folded(path).items() if count})


def trace(*command, globs=("t_*",), options=(), **keywords):
    done = rootward("calls", *(f"-f{glob}" for glob in globs), *options, "--", *command, **keywords)
    return done, paths_of()


@pytest.fixture(scope="module")
def threads(compiled):
    return compiled("calls/threads.c")


def control_flow_paths(depth, rounds, optimised=True):
    paths = Counter({";".join(["t_descend"] * level): 1 for level in range(1, depth + 1)})
    paths[";".join(["t_descend"] * depth + ["t_leaf"])] = 1
    each_round = ["t_tail_caller;t_tail_callee;t_leaf", "t_through;t_tail_callee;t_leaf",
                  *["t_switch;t_leaf"] * 6, "t_split;t_rare", "t_jumps;t_skipped;t_escape",
                  "t_catches;t_guarded;t_throw", "t_raises;t_handler;t_leaf"]
    for path in each_round:
        names = path.split(";")
        paths.update({";".join(names[:end + 1]): rounds for end in range(len(names))})
    # A jump to a function that is not traced ends the call.
    others = ["t_split", "t_jumps;t_leaf", "t_catches;t_guarded;t_leaf", "t_catches;t_leaf", "t_to_untraced",
              "t_leaf" if optimised else "t_to_untraced;t_leaf"]
    return paths + Counter({path: rounds for path in others})


@needs_root
@pytest.mark.parametrize("flags", [(), ("-O0",), ("-static",),
                                   ("-D_FORTIFY_SOURCE=2", "-fcf-protection", "-no-pie")])
def test_counts_are_exact_however_functions_are_left(compiled, flags):
    program = compiled("calls/control_flow.cc", *flags)
    done, paths = trace(program, 70, 3)
    assert paths == control_flow_paths(70, 3, "-O0" not in flags)
    assert done.stdout == run(program, 70, 3).stdout
    facts = info("rootward.data")
    assert facts["whole"] == facts["samples"] == sum(paths.values())


@needs_root
def test_recursion_thousands_deep(compiled):
    rootward("calls", "-f", "t_descend", "--", compiled("calls/control_flow.cc"), 5000, 0)
    facts = info("rootward.data")
    assert (facts["samples"], facts["whole"], facts["max_depth"]) == (5000, 5000, 5000)


@needs_root
def test_cxx_names_match_and_the_listing_is_a_tree(compiled):
    program = compiled("calls/control_flow.cc")
    done, paths = trace(program, globs=["ladder<1?>", "t_throw"], options=["--print"])
    assert max(path.count(";") for path in paths) == 9
    listing = done.stdout.split("\n", 1)[1]
    assert [line[23:] for line in listing.splitlines()[2:4]] == ["ladder<10>", "  ladder<11>"]
    assert listing.endswith("  t_throw (end unseen)\n")
    assert rootward("calls", "--print").stdout == listing


@needs_root
def test_self_times_add_up_to_the_total(threads):
    trace(threads, 50)
    slices = json.loads(rootward("export", "--format", "chrome").stdout)["traceEvents"]
    total = next(each["dur"] for each in slices if each["name"] == "t_work")
    assert weight(folded("rootward.data", "--weight", "value")) == round(total * 1000) > 0


@needs_root
@pytest.mark.parametrize("mode, expected", [
    ("threads", {"t_thread": 4, "t_thread;t_work": 4, "t_thread;t_work;t_leaf": 1000}),
    ("awkward", {"t_empty": 1, "t_spins": 2, "t_locked": 1, "t_maybe": 2, "t_maybe;t_leaf": 1, "t_leaf": 1}),
    ("altstack", {"t_raises": 1, "t_raises;t_handler": 1, "t_raises;t_handler;t_work": 1,
                  "t_raises;t_handler;t_work;t_leaf": 1, "t_raises;t_leaf": 1}),
    ("fibers", {"t_resume": 10, "t_yield": 10, "t_yield;t_leaf": 9}),
    ("fork", {"t_forks": 1, "t_forks;t_work": 2, "t_forks;t_work;t_leaf": 8}),
])
def test_counts_are_exact_through(threads, mode, expected):
    done, paths = trace(threads, mode)
    assert paths == expected
    assert "could harm their code: t_data" in " ".join(done.stderr.split())


@needs_root
def test_what_a_forked_child_adds_to_a_call_is_not_in_its_mean(threads):
    trace(threads, "fork")
    rows = {row["name"]: row for row in json.loads(rootward("report", "--json").stdout)["functions"]}
    forks = rows["t_forks"]
    assert forks["calls"] == 1 and 0 < forks["mean_ns"] == forks["max_ns"] < forks["total"]


@needs_root
def test_callers_keep_their_names_in_perf_data(threads):
    _, paths = trace(threads, "threads")
    rootward("export", "--format", "perf", "-o", "perf.data")
    assert paths_of("perf.data") == paths
    assert run("perf", "script", "-F", "ip,sym").stdout.count("t_work") == 1004


@needs_root
def test_a_file_may_be_named_by_any_path_or_a_short_name(threads):
    globs = [f"{os.path.relpath(threads)}:t_forks", "libc:waitpid"]
    assert trace(threads, "fork", globs=globs)[1] == {"t_forks": 1, "t_forks;waitpid": 1}


@needs_root
def test_libraries_are_traced_from_their_first_call(threads, compiled):
    library = compiled("calls/threads.c", "-shared", "-fPIC", "-DLIBRARY")
    _, paths = trace(threads, "dlopen", library, globs=["t_*", "libc.so*:dlsym"])
    assert paths == {"dlsym": 1, "t_work": 1, "t_work;t_leaf": 3}


@needs_root
def test_the_commands_children_are_traced_and_its_status_is_ours(threads):
    script = f"{threads} 2; {threads} 3; exec {threads} 4 7"
    assert trace("sh", "-c", script, status=7)[1] == {"t_work": 3, "t_work;t_leaf": 9}
    _, paths = trace("sh", "-c", script, options=["--no-inherit"], status=7)
    assert paths == {"t_work": 1, "t_work;t_leaf": 4}


@needs_root
def test_a_parent_that_stops_with_its_child_goes_on(threads):
    assert trace("unshare", "--fork", "--pid", threads, 2, timeout=60)[1] == {"t_work": 1, "t_work;t_leaf": 2}


@needs_root
def test_a_killed_recorder_leaves_no_process_paused(threads):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = f"echo ready; read go; echo $$; exec {threads} serve"
    with subprocess.Popen([ROOTWARD, "calls", "-f", "t_*", "--", "sh", "-c", script], **pipes) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        print(file=recorder.stdin, flush=True)
        status = Path(f"/proc/{int(recorder.stdout.readline())}/status")
        while "stopped" not in status.read_text():
            time.sleep(0.01)
        recorder.kill()
        assert recorder.communicate("", timeout=60)[0] == "ready\n"


@needs_root
def test_attaching_marks_stacks_and_leaves_the_program_running(threads):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([threads, "serve"], **pipes) as server:
        server.stdout.readline()
        # The command only runs once the probes are in place, and ends the recording.
        feed = f"echo 5 5 >/proc/{server.pid}/fd/0; read first; read second"
        rootward("calls", "-f", "t_*", "-p", server.pid, "--", "sh", "-c", feed, stdin=server.stdout)
        marker = "[truncated: call-unseen]"
        assert paths_of() == {f"{marker};t_work": 2, f"{marker};t_work;t_leaf": 10}
        refused = rootward("calls", "-f", "absent", "-p", server.pid, status=1)
        assert "no function matches 'absent'" in refused.stderr
        server.communicate("3\n")
    assert server.returncode == 0


@needs_root
@pytest.mark.slow
def test_lost_hits_are_counted_and_mark_the_stacks_after_them(threads):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [ROOTWARD, "calls", "-f", "t_*", "--buffer", "16M", "--", threads, "serve"]
    # The ring has 2 MiB for each CPU at least, rounded up to a power of two.
    room = max(16, 2 << (os.cpu_count() - 1).bit_length()) * 2**20 // 128
    with subprocess.Popen(command, **pipes) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        print(room + 1000, file=recorder.stdin, flush=True)
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGCONT)
        while os.path.getsize("rootward.data") < 100_000:
            time.sleep(0.05)
        recorder.communicate("2\n")
    assert info("rootward.data")["lost"] > 0
    assert paths_of()["[truncated: trace-gap];t_work;t_leaf"] == 2


@needs_root
def test_globs_that_match_nothing_are_named(threads):
    failed = rootward("calls", "-f", "absent*", "--", threads, 1, status=1)
    assert "no function matches 'absent*'" in failed.stderr
    assert "No function matches 'absent*'" in trace(threads, 1, globs=["t_leaf", "absent*"])[0].stderr
    done, _ = trace(threads, 1, globs=["t_leaf", "libc*:strlen"])
    assert "only choose an implementation: strlen" in " ".join(done.stderr.split())


@pytest.mark.parametrize("arguments, said", [
    (["--", "true"], "-f GLOB"),
    (["-f", "main"], "COMMAND"),
    (["-f", "main", "-C", "0"], "neither -C nor -G"),
    (["-f", "main", "--print", "-o", "-", "--", "true"], "standard output"),
    (["-f", "main", "--focus", "x", "--", "true"], "--focus is for reading"),
    (["--print", "calls.data", "-o", "list.txt"], "--output is for tracing"),
])
def test_wrong_usage(arguments, said):
    assert said in rootward("calls", *arguments, status=2).stderr


@pytest.mark.parametrize("event", ["intel_pt", "intel_bts"])
def test_recording_a_hardware_trace_works_or_says_what_is_missing(threads, event):
    done = rootward("record", "-e", f"{event}//u", "--", threads, 3, status=None)
    if os.path.isdir(f"/sys/bus/event_source/devices/{event}") and os.geteuid() == 0:
        assert weight(folded("rootward.data"), lambda stack: stack[-1] == "t_leaf") == 3
    else:
        assert done.returncode == 1 and event in done.stderr


@pytest.mark.guest
def test_a_kernel_without_multi_uprobes_and_the_whole_machine(compiled, tmp_path):
    threads = compiled("calls/threads.c", "-Wl,--no-as-needed", "-lgcc_s")
    calls = "rootward calls -f t_work -f t_leaf"
    steps = {"threads": f"{calls} -o /out/threads -- threads threads",
             "fork": f"{calls} -o /out/fork -- threads fork",
             "all": f"{calls} -a -o /out/all -- sh -c 'threads 2; threads 3'",
             "plain": f"/bin/setpriv --reuid 1000 {calls} -o /out/plain -- threads 1"}
    steps["all"] = f"mkfifo in; threads serve <in & exec 3>in; usleep 300000; {steps['all']}; exec 3>&-; wait"
    outcome = guest.boot("6.1", tmp_path, steps, [threads, "/usr/bin/setpriv"])
    assert info(outcome.files / "threads")["properties"]["capture"] == "uprobes"
    assert paths_of(outcome.files / "threads") == {"t_work": 4, "t_work;t_leaf": 1000}
    assert paths_of(outcome.files / "fork") == {"t_work": 2, "t_work;t_leaf": 8}
    assert paths_of(outcome.files / "all")["[truncated: call-unseen];t_work;t_leaf"] == 5
    assert outcome["plain"].status == 1 and "root" in outcome["plain"].stderr


@needs_root
def test_calls_in_go_are_counted_and_their_stacks_marked(tmp_path):
    go = Path("/usr/lib/go-1.19/bin/go")
    if not go.exists():
        pytest.skip(f"{go} is missing")
    Path("deep.go").write_text("package main\nfunc descend(depth int) int {\n if depth == 0 { return 0 }\n"
                               " return descend(depth - 1) + 1\n}\nfunc main() { descend(999) }\n")
    run(go, "build", "deep.go", env={"GOCACHE": toolbox.CACHE / "go", "GOPATH": tmp_path / "path"})
    assert trace("./deep", globs=["main.descend"])[1] == {"[truncated: runtime];main.descend": 1000}
