"""CPython programs, against what traceback and py-spy say of their stacks."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, conda, folded, info, needs_root, rootward, run, weight, whole_share
from source_stacks import source_stacks

pytestmark = needs_root

SCRIPT = PROGRAMS / "python" / "stacks.py"
PLACES = ("deep", "generators", "coroutines", "callbacks", "classes", "threads", "forked")
UNREAD = "[truncated: unread-runtime]"
VERSIONS = ("3.11", "3.12", "3.13", "3.14")


def python(version):
    return (Path("/usr/bin") if version == "3.11" else conda(f"python{version}")) / f"python{version}"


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
    comparing = [stack for stack in stacks if "callbacks.<locals>.compare" in stack and "busy" in stack]
    assert comparing
    for stack in comparing:
        between = stack[stack.index("callbacks.<locals>.key"):stack.index("callbacks.<locals>.compare")]
        assert any("qsort" in name for name in between)
        assert not any("EvalFrameDefault" in name for name in stack)
    deflating = [stack for stack in stacks if "deflate" in stack]
    assert deflating and all("without_gil" in stack[:stack.index("deflate")] for stack in deflating)


@pytest.mark.parametrize("version, options", [*((version, ()) for version in VERSIONS), ("3.12", ("-Xperf",)),
                                              ("3.14", ("-Xperf",))])
def test_stacks_are_those_of_traceback(version, options):
    done = rootward("record", "--", python(version), *options, SCRIPT, *PLACES)
    assert_stacks_are_the_printed_callers("rootward.data", done.stdout)


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_frames_that_take_no_c_stack_may_be_deep(record, version):
    stacks = folded(record("-F", 100, "--", python(version), SCRIPT, "deeper"))
    depths = {(stack[1], stack.count("recurse")) for stack in stacks if "busy" in stack}
    assert depths == {("_start", 30000)}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_freed_code_keeps_its_name(record, version):
    calls = set()
    for stack in folded(record("--", python(version), SCRIPT, "reuse")):
        if "busy" in stack:
            calls.add(stack[stack.index("reuse") + 1:stack.index("busy")])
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


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_first_milliseconds_are_whole(record, version):
    assert_start_up_is_whole(record("-F", 10000, "--", python(version), "-c", "pass"))


# With the recorder stopped, only a plan that was in place beforehand can serve.
WHILE_STOPPED = 'kill -STOP $PPID; "$0" {}; kill -CONT $PPID'


def test_a_script_and_a_shared_libpython_are_recognised_before_they_start(record):
    Path("embed.c").write_text("int Py_BytesMain(int, char**);"
                               "int main(int count, char** words) { return Py_BytesMain(count, words); }")
    run("gcc", "embed.c", "-lpython3.11", "-o", "embed")
    Path("script").write_text(f"#!{Path('embed').resolve()} -I\nimport json\n")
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
    done = rootward("record", "--call-graph", "dwarf,65528", "--", python(version), SCRIPT, "generators")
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


@needs_root
def test_a_note_tells_how_to_turn_the_trampolines_off(monkeypatch):
    command = ["record", "--call-graph", "dwarf", "--", conda("python3.13") / "python3", "-c",
               "import sys; print(sys.is_stack_trampoline_active())"]
    done = rootward(*command)
    assert done.stdout == "True\n" and "PYTHONPERFSUPPORT=0" in done.stderr
    monkeypatch.setenv("PYTHONPERFSUPPORT", "0")
    done = rootward(*command)
    assert done.stdout == "False\n" and "PYTHONPERFSUPPORT" not in done.stderr
