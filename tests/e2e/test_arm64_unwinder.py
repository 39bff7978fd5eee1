"""The aarch64 unwinder against a single-stepper's true stack and libdw's tables; the unit tests there."""

import re
import shutil

import guest
import pytest
from harness import BUILD, ROOT, run
from test_unwinder import figures

pytestmark = pytest.mark.arm64

LIBC = "lib/aarch64-linux-gnu/libc.so.6"
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
BUILDS = {
    "gcc": ("gcc",),
    "gcc_O0": ("gcc", "-O0", "-fno-omit-frame-pointer", "-no-pie"),
    # Not static: such a program starts with exclusive loads and stores, which single steps make fail.
    "gcc_retab": ("gcc", "-march=armv8.3-a", "-mbranch-protection=pac-ret+leaf+b-key"),
    "gcc_no_tables": ("gcc", *NO_TABLES),
    "clang": ("clang", "-fuse-ld=lld"),
    "clang_fp": ("clang", "-fno-omit-frame-pointer"),
    "clang_O0": ("clang", "-O0"),
    "g++": ("g++",),
}


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    programs, steps = [guest.ARM64_BUILD / "tools/step_oracle"], {}
    for name, (compiler, *flags) in BUILDS.items():
        # The lazy binder is the same for all, so only the first build steps through it.
        steps[name] = f"{'LD_BIND_NOW=1' if steps else ''} step_oracle entry /bin/{name}"
        source = "stepped.cc" if compiler == "g++" else "stepped.c"
        programs.append(guest.arm64_program(folder, source, *flags, name=name, clang=compiler == "clang"))
    # The vDSO reads the clock again if a tick comes between, which it would for ever if steps took long.
    return guest.boot("arm64-6.1", folder, steps, programs, timeout=2400, instruction_time=1)


@pytest.mark.guest
@pytest.mark.arm64_long
@pytest.mark.parametrize("name", BUILDS)
def test_the_stack_is_right_at_every_instruction(stepped, name):
    output = stepped[name].stdout
    counts = figures(output)
    assert (counts["wrong"], counts["misdecoded"], counts["status"]) == (0, 0, 0), output[:6000]
    # libgcc overwrites its return address on the way to a handler.
    short = re.findall(r"^short (\S+)\n +found +(\S+)\+", output, re.MULTILINE)
    assert len(short) == counts["truncated"] < counts["steps"] / 50
    for reason, outermost in short:
        assert reason == "exception" and outermost.startswith("_Unwind_"), output[:6000]
    assert counts["steps"] > 3000 and counts["signals"] > 3
    leaves = re.findall(r"^leaf (.*)", output, re.MULTILINE)
    for function in ["realigned", "bare_assembly", "__kernel_clock_gettime", "__kernel_rt_sigreturn"]:
        assert any(function in leaf for leaf in leaves), function
    assert ("_Unwind_RaiseException" in leaves) == (name == "g++")


@pytest.mark.parametrize("library", [LIBC, "usr/lib/aarch64-linux-gnu/libstdc++.so.6"])
def test_every_row_equals_libdws(library):
    output = run(BUILD / "tools" / "compare_rules", guest.arm64_root() / library).stdout
    assert figures(output)["differences"] == 0, output
    assert figures(output)["rows"] > 20000


def test_inferred_rules_agree_with_the_compilers_tables():
    output = run(BUILD / "tools/compare_inference", guest.arm64_root() / LIBC).stdout
    counts = figures(output)
    assert (counts["contradicted"], counts["overruled"]) == (0, 0), output
    assert counts["inferred"] > 0.9 * counts["instructions"] > 200000


@pytest.mark.guest
@pytest.mark.arm64_long
def test_the_unit_tests_pass_there(tmp_path):
    programs = sorted((guest.ARM64_BUILD / "tests").glob("*_test"))
    assert programs
    tree = tmp_path / "tree"
    shutil.copytree(ROOT / "tests/fixtures", tree / "tmp/tests/fixtures")
    library = "lib/aarch64-linux-gnu/libdl.so.2"
    guest.place(guest.arm64_root() / library, tree / library)
    # The guest has no compiler.
    steps = {program.name: f"{program.name} --gtest_filter=-CompiledProgram.*" for program in programs}
    outcome = guest.boot("arm64-6.1", tmp_path, steps, programs, trees=[tree])
    for program in programs:
        assert outcome[program.name].status == 0, outcome[program.name].stdout[-3000:]
