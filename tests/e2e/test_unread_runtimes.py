"""Runtimes that Rootward recognises and cannot read say so, in the summary and in their stacks."""

import shutil
from pathlib import Path

import pytest
from harness import ROOT, folded, info, needs_root, rootward, run, weight, whole_share

pytestmark = needs_root

UNREAD = "[truncated: unread-runtime]"
LUA_LOOP = "local x = 0 while os.clock() < 0.3 do for i = 1, 100000 do x = x + i % 7 end end"

# Each spends 0.3 s of CPU time in its own language.
COMMANDS = {
    "ruby": ("Ruby", "ruby", "--disable-gems", "-e",
             "100000.times { _1 } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < 0.3"),
    "php": ("PHP", "php", "-n", "-r",
            "while (getrusage()['ru_utime.tv_usec'] < 300000) for ($i = 0; $i < 100000; $i++);"),
    "perl": ("Perl", "perl", "-e", "while ((times)[0] < 0.3) { $x += $_ % 7 for 1 .. 100000 }"),
    "lua": ("Lua", "lua5.4", "-e", LUA_LOOP),
    "luajit": ("LuaJIT", "luajit", "-e", LUA_LOOP),
    "luajit-interpreted": ("LuaJIT", "luajit", "-joff", "-e", LUA_LOOP),
    "erlang": ("Erlang", "erl", "+S", "1", "+sbwt", "none", "-noshell", "-eval",
               "F = fun L() -> lists:sum(lists:seq(1, 10000)),"
               " case statistics(runtime) of {T, _} when T > 700 -> halt(); _ -> L() end end, F()."),
}


def mark(name):
    return f"[{name}: frames not read]"


@pytest.mark.parametrize("case", COMMANDS)
def test_the_summary_and_the_stacks_name_the_runtime(case):
    name, program, *arguments = COMMANDS[case]
    if not shutil.which(program):
        pytest.skip(f"{program} is missing")
    summary = rootward("record", "--", program, *arguments).stderr
    assert name in summary and "unread-runtime" in summary
    stacks = folded("rootward.data")
    assert all((stack[1] == UNREAD) == (mark(name) in stack) for stack in stacks)
    assert weight(stacks, lambda stack: mark(name) in stack) > 0.6 * weight(stacks)
    assert whole_share(info("rootward.data")) < 0.4


def test_stacks_that_lack_no_script_frames_stay_whole():
    """The program is a Perl by its symbols. It spends half its time outside the interpreter."""
    Path("both.c").write_text("volatile long n; void spin(void) { for (n = 0; n < 5e7; ++n); }"
                              "void Perl_runops_standard(void) { spin(); } void compile(void) { spin(); }"
                              "int main(void) { compile(); Perl_runops_standard(); }")
    run("gcc", "-rdynamic", "both.c", "-o", "both")
    for options in ([], ["--call-graph", "dwarf"], ["--call-graph", "fp"]):
        rootward("record", *options, "--", "./both")
        spinning = {(stack[1] == UNREAD, stack[1].startswith("[truncated"), stack[stack.index("main"):])
                    for stack in folded("rootward.data") if stack[-1] == "spin" and "main" in stack[:-2]}
        assert spinning >= {(False, False, ("main", "compile", "spin")),
                            (True, True, ("main", mark("Perl"), "Perl_runops_standard", "spin"))}
        assert all(is_unread == ("Perl_runops_standard" in frames) for is_unread, _, frames in spinning)


@pytest.mark.parametrize("symbol", ["PyEval_EvalFrameEx", "_PyEval_EvalFrameDefault"])
def test_an_old_python(symbol):
    wrapper = "" if symbol == "PyEval_EvalFrameEx" else "void PyEval_EvalFrameEx(void) {}"
    Path("old.c").write_text(f"volatile long n; {wrapper} void {symbol}(void) {{ while (++n < 5e7); }}"
                             f"int main(void) {{ {symbol}(); }}")
    run("gcc", "-rdynamic", "old.c", "-o", "old")
    assert "of an unknown version" in rootward("record", "--", "./old").stderr
    assert {(stack[1], stack[-2]) for stack in folded("rootward.data") if stack[-1] == symbol} == {
        (UNREAD, mark("Python"))}


@pytest.mark.parametrize("origin", ["compiled", "precompiled"])
def test_code_that_dotnet_made(compiled, origin):
    program = compiled("like_dotnet.c", "-rdynamic")
    assert ".NET" in rootward("record", "--", program, origin).stderr
    stacks = folded("rootward.data")
    assert weight(stacks, lambda stack: stack[1] == UNREAD and mark(".NET") in stack) > 0.8 * weight(stacks)


def test_a_runtime_outside_the_sources_joins_the_bpf_program():
    Path("runtime_list.bpf.h").write_text('#include "toy_runtime/capture.bpf.h"\n'
                                          "#define RW_BPF_RUNTIMES(RUNTIME) RUNTIME(toy)\n")
    machine = run("uname", "-m").stdout.strip()
    folders = (".", ROOT / "src", ROOT / "tests/unit", f"/usr/include/{machine}-linux-gnu")
    code = run("clang", "-target", "bpf", "-mcpu=v3", "-O2", "-g", "-Wall", "-Werror", f"-D__{machine}__",
               *(f"-I{folder}" for folder in folders), "-S", "-o", "-",
               ROOT / "src/collectors/cpu/sampler.bpf.c").stdout
    assert str(0x746f7921) in code and "rw_python" not in code
