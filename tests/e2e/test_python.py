"""CPython programs, against what traceback and py-spy say of their stacks."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, conda, folded, info, needs_root, rootward, run, weight, whole_share
from source_stacks import source_stacks

pytestmark = needs_root

SCRIPT = PROGRAMS / "python" / "stacks.py"
PLACES = ("deep", "generators", "thrown", "coroutines", "callbacks", "classes", "threads", "forked")
UNREAD = "[truncated: unread-runtime]"
VERSIONS = ("3.11", "3.12", "3.13", "3.14")


def python(version):
    return (Path("/usr/bin") if version == "3.11" else conda(f"python{version}")) / f"python{version}"


def every_version(*usual):
    """The others too, with ROOTWARD_MATRIX=1."""
    others = ("3.8", "3.9", "3.10", *VERSIONS, "3.15", "3.13t", "3.14t")
    return pytest.mark.parametrize("version", others if os.environ.get("ROOTWARD_MATRIX") == "1" else usual)


def callers_of_bottom(path):
    """The Python frames above bottom(), in the samples in which it keeps busy."""
    found = set()
    for stack in source_stacks(path):
        frames = [(name, file, line) for name, file, line in stack
                  if (file.endswith(".py") and line != 0) or name.startswith("[truncated")]
        names = [name for name, _, _ in frames]
        if "busy" in names and "bottom" in names:
            found.add(tuple(frames[:names.index("bottom")]))
    return found


def printed_callers(lines):
    return {tuple(tuple(frame) for frame in reversed(json.loads(line))) for line in lines}


def assert_stacks_are_the_printed_callers(path, printed):
    expected = printed_callers(printed.splitlines())
    assert len(expected) == len(PLACES) + 1
    assert [name for name, _, _ in max(expected, key=len)].count("recurse") == 1500
    assert callers_of_bottom(path) == expected
    assert whole_share(info(path)) > 0.9

    # C frames stand between the Python frames that they connect.
    stacks = folded(path)
    stacks = [tuple(name.rpartition("<locals>.")[2] for name in stack) for stack in stacks]
    comparing = [stack for stack in stacks if "compare" in stack and "busy" in stack]
    assert comparing
    for stack in comparing:
        between = stack[stack.index("key"):stack.index("compare")]
        assert any("qsort" in name for name in between)
        # Only the newest loop can be caught without frames.
        assert not any("EvalFrameDefault" in name for name in stack[:stack.index("busy")])
    deflating = [stack for stack in stacks if "deflate" in stack]
    assert deflating and all("without_gil" in stack[:stack.index("deflate")] for stack in deflating)


@every_version("3.10", *VERSIONS)
def test_stacks_are_those_of_traceback(version):
    done = rootward("record", "--", python(version), SCRIPT, *PLACES)
    assert_stacks_are_the_printed_callers("rootward.data", done.stdout)


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_trampolines_change_nothing(version):
    done = rootward("record", "--", python(version), "-Xperf", SCRIPT, *PLACES)
    assert_stacks_are_the_printed_callers("rootward.data", done.stdout)


def embed(*linking):
    Path("embed.c").write_text("int Py_BytesMain(int, char**);"
                               "int main(int count, char** words) { return Py_BytesMain(count, words); }")
    run("gcc", "embed.c", *linking, "-o", "embed")
    return Path("embed").resolve()


def test_an_interpreter_that_is_linked_in_and_has_no_symbols():
    Path("bare.py").write_text("import time\n"
                               "def busy():\n    while time.process_time() < 0.3: sum(range(1000))\n"
                               "def recurse(depth): return busy() if depth == 1 else recurse(depth - 1)\n"
                               "sorted([900], key=recurse)")
    program = embed("-no-pie", "-s", "-l:libpython3.11.a", "-lm", "-lz", "-lexpat")
    done = rootward("record", "--", program, "bare.py")
    assert "The Python in" not in done.stderr
    stacks = folded("rootward.data")
    busy = {(stack.count("<module>"), stack.count("recurse")) for stack in stacks if "busy" in stack}
    assert busy == {(1, 900)} and whole_share(info("rootward.data")) > 0.9


@every_version("3.14")
def test_a_stripped_interpreter(version, monkeypatch):
    run("strip", shutil.copy(python(version), "stripped"))
    monkeypatch.setenv("PYTHONHOME", str(python(version).parents[1]))
    done = rootward("record", "--", "./stripped", SCRIPT, "deep", "generators")
    assert callers_of_bottom("rootward.data") == printed_callers(done.stdout.splitlines())


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_frames_that_take_no_c_stack_may_be_deep(record, version):
    stacks = folded(record("-F", 100, "--", python(version), SCRIPT, "deeper"))
    depths = {(stack[1], stack.count("recurse")) for stack in stacks if "busy" in stack}
    assert depths == {("_start", 30000)}


def python_stacks(path):
    return {tuple(frame for frame in stack if frame[1].endswith(".py") or frame[1].startswith("made_"))
            for stack in source_stacks(path)}


@every_version("3.11", "3.13")
def test_freed_code_keeps_its_name(record, version):
    calls = set()
    for frames in python_stacks(record("--", python(version), SCRIPT, "reuse")):
        stack = tuple(name for name, _, _ in frames)
        if "busy" in stack:
            calls.add(stack[stack.index("reuse") + 1:stack.index("busy")])
    assert len(calls) > 20
    assert calls <= {(f"made_{count:03}", "odd" if count % 2 else "even") for count in range(100)}


@every_version("3.11")
def test_freed_code_keeps_its_file(record, version):
    stacks = python_stacks(record("--", python(version), SCRIPT, "reuse_file"))
    calls = {(file, callee[0]) for stack in stacks for (_, file, _), callee in zip(stack, stack[1:])
             if file.startswith("made_") and callee[0] in ("odd", "even")}
    assert len(calls) > 20
    assert calls <= {(f"made_{count:03}", "odd" if count % 2 else "even") for count in range(100)}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_attaching_agrees_with_py_spy(record, version):
    spy = conda("py-spy") / "py-spy"
    with subprocess.Popen([python(version), SCRIPT, "wait"], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            path = record("-p", child.pid, "--for", "500ms")
            [thread] = json.loads(run(spy, "dump", "--json", "--pid", child.pid).stdout)
        finally:
            child.kill()
    theirs = [(frame["name"], frame["filename"], frame["line"]) for frame in reversed(thread["frames"])]
    [ours] = callers_of_bottom(path)
    assert len(ours) == 23
    assert [(name.rpartition(".")[2], file, line) for name, file, line in ours] == theirs[:23]


def assert_start_up_is_whole(path, *filters):
    stacks = folded(path, *filters)
    interpreting = weight(stacks, lambda stack: any(name.startswith("_find_and_load") or name == "<module>" or
                                                    name == "_PyEval_EvalFrameDefault" for name in stack))
    assert interpreting > 10
    # What is left are the few instructions in which a frame is linked or unlinked.
    assert weight(stacks, lambda stack: stack[1] == "[truncated: runtime]") <= 1 + interpreting / 20
    whole = [stack for stack in stacks if not stack[1].startswith("[truncated")]
    assert max(stack.count("_PyEval_EvalFrameDefault") for stack in whole) <= 1


@every_version("3.11", "3.13")
def test_the_first_milliseconds_are_whole(record, version):
    assert_start_up_is_whole(record("-F", 10000, "--", python(version), "-c", "pass"))


# With the recorder stopped, only a plan that was in place beforehand can serve.
WHILE_STOPPED = 'kill -STOP $PPID; "$0" {}; kill -CONT $PPID'


def test_a_script_and_a_shared_libpython_are_recognised_before_they_start(record):
    Path("script").write_text(f"#!{embed('-lpython3.11')} -I\nimport json\n")
    Path("script").chmod(0o755)
    assert_start_up_is_whole(record("-F", 5000, "--", "sh", "-c", WHILE_STOPPED.format(""), "./script"))


def test_a_program_that_ran_once_is_known_from_then_on(record):
    Path("hidden").write_text(f'echo $$ > latest; exec {python("3.11")} "$@"')
    script = 'sh hidden -Sc "import time; time.sleep(0.3)"; '
    script += WHILE_STOPPED.format('hidden -c "import json"')
    recording = record("-F", 5000, "--", "sh", "-c", script, "sh")
    assert_start_up_is_whole(recording, "--pid", int(Path("latest").read_text()))


def assert_trampolines_name_the_generators(path):
    names = ("_start", "<module>", "generators", "generators.<locals>.outer", "generators.<locals>.inner",
             "bottom", "busy", "spin")
    stacks = folded(path)
    named = weight(stacks, lambda stack: tuple(name for name in stack if name in names) == names)
    assert named > 0.9 * weight(stacks, lambda stack: "spin" in stack) > 0


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_without_bpf_the_trampolines_name_functions(version):
    done = rootward("record", "--call-graph", "dwarf,65528", "--", python(version), "-Xperf", SCRIPT,
                    "generators")
    assert_trampolines_name_the_generators("rootward.data")
    assert "no Python functions" not in done.stderr


def test_without_bpf_or_trampolines_one_note_says_what_is_missing():
    done = rootward("record", "--call-graph", "dwarf,65528", "--", python("3.11"), SCRIPT, "generators")
    assert done.stderr.count("Stacks of Python 3.11 show the interpreter, but no Python functions") == 1
    interpreting = [stack for stack in folded("rootward.data") if "_PyEval_EvalFrameDefault" in stack]
    assert {(stack[1], "[Python: frames not read]" in stack) for stack in interpreting} == {(UNREAD, True)}


def test_chains_are_marked_though_bpf_reads_the_waits(record):
    path = record("--call-graph", "fp", "--off-cpu", "--", python("3.11"), SCRIPT, "generators")
    assert {stack[1] for stack in folded(path) if stack[-1] == "_PyEval_EvalFrameDefault"} == {UNREAD}


def test_an_unknown_version_gets_native_frames_and_one_note():
    Path("future.c").write_text("const unsigned long Py_Version = 0x036300f0; volatile long count;"
                                "void PyEval_EvalFrameEx(void) {}"
                                "void _PyEval_EvalFrameDefault(void) { while (++count < 100000000) {} }"
                                "int main(void) { _PyEval_EvalFrameDefault(); }")
    run("gcc", "-rdynamic", "future.c", "-o", "future")
    assert rootward("record", "--", "./future").stderr.count("The Python in future is version 3.99") == 1
    stacks = folded("rootward.data")
    assert {stack[1] for stack in stacks if "_PyEval_EvalFrameDefault" in stack} == {UNREAD}


@pytest.mark.parametrize("version", ["3.11", "3.12"])
def test_a_thread_that_enters_a_subinterpreter_is_marked(record, version):
    stacks = folded(record("--", python(version), SCRIPT, "subinterpreter"))
    assert {stack[1] for stack in stacks if "deflate" in stack} == {"[truncated: runtime]"}
