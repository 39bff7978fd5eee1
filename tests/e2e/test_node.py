"""JavaScript frames, as read from V8's heap. ROOTWARD_MATRIX=1 tests every release of Node."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import processes
import pytest
from harness import (PROGRAMS, ROOTWARD, conda, folded, info, needs_root, npm, rootward, run, weight,
                     whole_share)
from source_stacks import source_stacks

CALLS = PROGRAMS / "calls.js"
PATH = ["first", "second", "third", "fourth"]
UNKNOWN = "[unknown JavaScript function]"
TIERS = {
    "interpreted": ["--no-opt", "--no-maglev", "--no-sparkplug"],
    "baseline": ["--no-opt", "--no-maglev", "--always-sparkplug"],
    "optimised": ["--no-turbo-inlining", "--no-maglev-inlining"],
}
RELEASES = ["node", "node24"]
if os.environ.get("ROOTWARD_MATRIX") == "1":
    RELEASES += ["node18", "node20", "node22", "node26"]


@pytest.fixture(params=RELEASES)
def node(request):
    return shutil.which("node") if request.param == "node" else conda(request.param) / "node"


def wait_for_samples(count):
    deadline = time.monotonic() + 60
    while ('"samples"' not in (said := rootward("info", "--json", status=None).stdout)
           or json.loads(said)["samples"] <= count):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def outlasting(node, *arguments):
    """A command that runs node so that its heap can be read until the last sample has been walked."""
    shutil.copy(PROGRAMS / "outlast.js", ".")
    return processes.outlasting(node, "--require", "./outlast.js", *arguments)


def tier_flags(node, tier):
    """Debian 12's Node 18 has no Maglev, and refuses its flags."""
    has_maglev = "  --maglev " in run(node, "--v8-options").stdout
    return [flag for flag in TIERS[tier] if has_maglev or "maglev" not in flag]


def assert_javascript_frames_are_in_order(recording, depth=1500):
    stacks = folded(recording)

    def is_right(stack):
        ours = [name for name in stack if name in ("descend", *PATH)]
        return ours[:depth] == ["descend"] * depth and ours[depth:] == PATH[:len(ours) - depth]

    at_bottom = weight(stacks, lambda stack: any(name in PATH for name in stack))
    assert at_bottom > 50
    assert weight(stacks, is_right) >= 0.98 * at_bottom
    assert whole_share(info(recording)) >= 0.99


@needs_root
@pytest.mark.parametrize("tier", TIERS)
def test_every_javascript_frame_is_there_in_order(record, node, tier):
    flags = tier_flags(node, tier)
    recording = record("-F", 1999, "--", *outlasting(node, *flags, CALLS, 1500, 0.3))
    assert_javascript_frames_are_in_order(recording)
    assert weight(folded(recording), lambda stack: "second" in stack and "[V8 stub]" in stack) == 0


def callers_of_spin(recording):
    """The JavaScript frames above spin(), where it is the newest."""
    found = set()
    for stack in source_stacks(recording):
        calls = [frame for frame in stack if frame[1].endswith(".js") or frame[1].startswith("node:")]
        if calls and calls[-1][0] == "spin":
            found.add(tuple(calls[:-1]))
    return found


def assert_agrees_with_error_stack(node, flags, *arguments):
    done = rootward("record", "--", *outlasting(node, *flags, PROGRAMS / "backtrace.js", 0.15, *arguments))
    expected = json.loads(done.stdout)
    found = callers_of_spin("rootward.data")
    assert found
    for calls in found:
        assert [list(call[1:]) for call in calls] == [call[1:] for call in expected]
        assert [call[0] for call in calls[-4:]] == [call[0] for call in expected[-4:]]
    if arguments:
        assert any("small_[i]" in stack for stack in folded("rootward.data", "--annotate"))


@needs_root
@pytest.mark.parametrize("flags, arguments", [
    (["--jitless"], []), (["--always-sparkplug"], []),
    (["--allow-natives-syntax"], ["OptimizeFunctionOnNextCall"])], ids=["jitless", "baseline", "turbofan"])
def test_stacks_agree_with_error_stack(node, flags, arguments):
    assert_agrees_with_error_stack(node, flags, *arguments)


@needs_root
def test_maglevs_inlined_calls_agree_with_error_stack():
    assert_agrees_with_error_stack(conda("node24") / "node", ["--allow-natives-syntax"],
                                   "OptimizeMaglevOnNextCall")


@needs_root
def test_a_source_map_beside_the_script_gives_the_original_files_and_lines(record):
    Path("app.ts").write_text("""interface Job { turns: number }

        type Unused = string;
        function spin(job: Job): void {
          for (let i = 0; i < job.turns; i++);
        }
        function outer(job: Job): void {

          spin(job);
        }
        outer({turns: 2e8});
        """)
    transpile = """const made = require(process.argv[1]).transpileModule(fs.readFileSync('app.ts', 'utf8'),
                     {fileName: 'app.ts', compilerOptions: {sourceMap: true}});
                   fs.writeFileSync('app.js', made.outputText);
                   fs.writeFileSync('app.js.map', made.sourceMapText);"""
    run("node", "-e", transpile, npm("typescript@5.4"))
    source = str(Path("app.ts").resolve())
    stacks = source_stacks(record("--", *outlasting("node", "app.js")))
    ours = {tuple((name, line) for name, file, line in stack if file == source)[-2:] for stack in stacks}
    assert (("outer", 9), ("spin", 5)) in ours


@needs_root
def test_a_minified_function_gets_its_own_name_or_none(record):
    """Each class follows a function whose parameters end at another distance from its start."""
    classes = "".join(f"""
        function before{count}(alpha, beta, gamma) {{ return {"alpha + " * count} beta * gamma; }}
        class Holder{count} {{ field = heavy(); }}
        globalThis.kept{count} = [before{count}, new Holder{count}()];\n""" for count in range(1, 9))
    Path("app.js").write_text("function heavy() { for (let i = 0; i < 3e7; i++); }\n" + classes)
    run("esbuild", "app.js", "--bundle", "--minify", "--sourcemap", "--outfile=out.js")
    stacks = folded(record("--", *outlasting("node", "out.js")))
    callers = {stack[stack.index("heavy") - 1].split(" (")[0] for stack in stacks if "heavy" in stack}
    assert callers and not callers & {"alpha", "beta", "gamma"}


@needs_root
def test_the_deoptimiser_never_passes_over_a_function_unmarked(record, node):
    Path("again.js").write_text("""function victim(o) { return o.a + 1; }
        function driver() {
          %PrepareFunctionForOptimization(victim); victim({a: 1}); %OptimizeFunctionOnNextCall(victim);
          victim({a: 1}); victim({a: 'x', b: 1}); %ClearFunctionFeedback(victim);
        }
        %NeverOptimizeFunction(driver);
        for (let round = 0; round < 1500; round++) driver();""")
    stacks = folded(record("-F", 10_000, "--", *outlasting(node, "--allow-natives-syntax", "again.js")))
    callers = {caller for stack in stacks for caller, callee in zip(stack, stack[1:])
               if callee.startswith("Builtins_DeoptimizationEntry")}
    assert callers and "driver" not in callers


@needs_root
def test_webassembly_and_regular_expressions_have_their_names(record, node):
    expected = {"withNames": ["outer", "größe"], "withoutNames": ["exported", "wasm-function[2]"],
                "firstPattern": [r"RegExp:(a|b)*c\d"], "secondPattern": ["RegExp:(?:ab)+?é$"]}
    names = sum(expected.values(), [])
    stacks = folded(record("--", *outlasting(node, PROGRAMS / "wasm_and_regexp.js", 0.1)))
    for caller, callees in expected.items():
        found = {tuple(name for name in stack if name in names) for stack in stacks if caller in stack}
        assert tuple(callees) in found
        assert all(list(calls) == callees[:len(calls)] for calls in found)
    assert any("back" in stack and UNKNOWN not in stack for stack in stacks)


@needs_root
def test_a_reused_address_never_has_another_functions_name(record, node):
    command = outlasting(node, "--expose-gc", PROGRAMS / "short_lived.js", 0.5)
    stacks = folded(record("-F", 1999, "--", *command))
    jobs = [(stack.count("descend"), name) for stack in stacks if UNKNOWN not in stack[:-1]
            for name in stack if "job_" in name]
    assert [(depth, name) for depth, name in jobs if f"job_{depth}" not in name] == []
    assert weight(stacks, lambda stack: "descend" in stack) > 20


@needs_root
def test_workers_have_their_own_names(record, node):
    script = """for (const name of ['left', 'right'])
      new (require('worker_threads').Worker)(`(function ${name}() {
        (function in_${name}() {
          for (const start = process.cpuUsage(); process.cpuUsage(start).user < 3e5; )
            for (let i = 0; i < 1e5; i++);
        })();
      })();
      require('worker_threads').parentPort.postMessage(0);
      setInterval(() => {}, 1000)`, {eval: true}).on('message', function () { this.unref(); })"""
    stacks = folded(record("--", *outlasting(node, "-e", script)))
    assert {pair for stack in stacks for pair in zip(stack, stack[1:]) if pair[1] in ("in_left", "in_right")
            and pair[0] != UNKNOWN} == {("left", "in_left"), ("right", "in_right")}


@needs_root
def test_an_attached_node_has_names(node):
    with subprocess.Popen([node, *tier_flags(node, "optimised"), CALLS, "1500", "600"],
                          stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            with subprocess.Popen([ROOTWARD, "record", "-F", "1999", "-p", str(child.pid)]) as recorder:
                try:
                    wait_for_samples(500)
                finally:
                    recorder.send_signal(signal.SIGINT)
        finally:
            child.kill()
    assert_javascript_frames_are_in_order("rootward.data")


def test_an_ordinary_user_gets_names(record_as_user):
    shutil.copy(CALLS, ".")
    record_as_user("--", *outlasting("node", *tier_flags("node", "interpreted"), "calls.js", 100, 0.3))
    assert_javascript_frames_are_in_order("rootward.data", depth=100)


@needs_root
def test_node_is_asked_for_nothing():
    script = "JSON.stringify([process.env.NODE_OPTIONS ?? null, process.pid])"
    done = rootward("record", "--", "node", "-p", script, env={"PATH": os.environ["PATH"]})
    options, pid = json.loads(done.stdout)
    assert options is None and os.listdir() == ["rootward.data"]
    assert not Path(f"/tmp/perf-{pid}.map").exists()


@needs_root
def test_asking_for_frame_pointers_still_names_interpreted_functions():
    command = outlasting("node", *tier_flags("node", "interpreted"), CALLS, 10, 0.2)
    done = rootward("record", "--call-graph", "fp", "--", *command)
    assert "stacks are copied" in " ".join(done.stderr.split())
    assert_javascript_frames_are_in_order("rootward.data", depth=10)


def record_chains(*arguments):
    """A script hides that the command is node, so the kernel does follow frame pointers."""
    Path("run.sh").write_text('#!/bin/sh\nexec node "$@"')
    Path("run.sh").chmod(0o755)
    rootward("record", "--call-graph", "fp", "--", *outlasting("./run.sh", *arguments))
    assert info("rootward.data")["properties"]["capture"] == "fp"
    return folded("rootward.data")


@needs_root
def test_a_chain_has_the_names_of_optimised_functions_and_marks_interpreted_ones():
    stacks = record_chains("--allow-natives-syntax", PROGRAMS / "backtrace.js", 0.15,
                           "OptimizeFunctionOnNextCall")
    spinning = [stack for stack in stacks if {"outer", "spin"} <= {*stack}]
    assert {stack[stack.index("outer"):][:4] for stack in spinning} == {("outer", "関数", "small", "Größe")}
    assert all("[JavaScript: frames not read]" in stack for stack in spinning)


@needs_root
def test_a_map_that_the_user_asked_for_is_kept_and_names_a_chain():
    stacks = record_chains("--perf-basic-prof", "--interpreted-frames-native-stack",
                           *tier_flags("node", "interpreted"), CALLS, 10, 0.3)
    [log] = Path().glob("isolate-*")
    os.remove(f"/tmp/perf-{log.name.split('-')[2]}.map")
    assert any(stack.count("descend") == 10 and "first" in stack for stack in stacks)


@needs_root
def test_a_wait_has_its_javascript_frames(record, node):
    script = """function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100); }
                (function napTwice() { nap(); nap(); })()"""
    stacks = folded(record("--off-cpu", "--", *outlasting(node, "-e", script)), "-e", "off-cpu")
    assert any(("napTwice", "nap") in zip(stack, stack[1:]) for stack in stacks)


@needs_root
def test_a_v8_that_cannot_be_read_is_named():
    Path("old.c").write_text(r"""#include <sys/mman.h>
        int _ZN2v88internal7Version6major_E = 9, _ZN2v88internal7Version6minor_E = 4;
        void _ZN2v82V810GetVersionEv(void) {}
        int main(void) {
          char* code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          /* push rbp; mov rbp, rsp; mov ecx, 1 << 28; dec ecx; jnz; pop rbp; ret */
          __builtin_memcpy(code, "\x55\x48\x89\xe5\xb9\0\0\0\x10\xff\xc9\x75\xfc\x5d\xc3", 15);
          ((void (*)(void))code)();
        }""")
    run("gcc", "-rdynamic", "old.c", "-o", "old")
    assert "this build of V8 9.4" in " ".join(rootward("record", "--", "./old").stderr.split())
    assert any("[JavaScript: frames not read]" in stack for stack in folded("rootward.data"))


@needs_root
def test_builtins_that_v8_copied_keep_their_names(record):
    # The V8 of Node 20 copies its builtins where it cannot map its own file again. That of 24 does not.
    folder = conda("node20")
    shutil.copy(next(folder.parent.glob("lib/libnode.so.*")), "libnode")
    Path("run.sh").write_text('#!/bin/sh\nexec 3<libnode; rm libnode\n'
                              f'LD_PRELOAD=/proc/self/fd/3 exec {folder}/node "$@"')
    Path("run.sh").chmod(0o755)
    recording = record("--", *outlasting("./run.sh", *TIERS["baseline"], CALLS, 10, 0.4))
    assert any(("second", "Builtins_ArrayMap") in zip(stack, stack[1:]) for stack in folded(recording))
