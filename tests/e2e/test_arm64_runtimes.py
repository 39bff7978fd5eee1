"""The managed runtimes on aarch64, held to the same checks as on x86-64."""

import functools
import re
import shutil
import sys
import zipfile

import arm64_packages
import guest
import pytest
import test_go
import test_goroutines
import test_java
import test_node
import test_python
import test_python_tasks
import toolbox
from harness import PROGRAMS, folded, info, installed, run, whole_share
from java_tools import java_home
from source_stacks import source_stacks

pytestmark = pytest.mark.arm64
long = pytest.mark.arm64_long

KERNEL = "arm64-6.1"


def recording(name, command, options="-F 499"):
    return f"rootward record -e cpu-clock {options} -o /out/{name}.data -- {command}"


def boot(folder, steps, files=(), trees=(), **options):
    """`files` are put in the guest's /work."""
    work = folder / "files" / "work"
    work.mkdir(parents=True)
    for file in files:
        shutil.copy(file, work)
    outcome = guest.boot(KERNEL, folder, steps, trees=[work.parent, *trees], **options)
    for name in steps:
        assert outcome[name].status == 0, outcome[name].stderr
    return outcome


NEXT_RELEASE = """cp -alf /next/usr /next/etc / && ln -sf /usr/lib/ld-linux-aarch64.so.1 /lib
for name in $(ls /next/usr/lib/aarch64-linux-gnu); do rm -f /lib/aarch64-linux-gnu/$name; done"""


def boot_with_package(folder, package, is_in_debian_12, steps, **options):
    """A package of the next release needs that release's libraries, on which the recorder runs too."""
    if is_in_debian_12:
        return boot(folder, steps, trees=[guest.arm64_root(package)], memory=2048, **options)
    root = installed(functools.partial(arm64_packages.unpacked, suite="trixie"), package)
    shutil.copytree(root, folder / "files" / "next", symlinks=True, copy_function=guest.place)
    return boot(folder, {"upgrade": NEXT_RELEASE} | steps, memory=2048, **options)


def go_program(folder, version, name, *flags):
    (folder / name).mkdir()
    compiler = f"aarch64-linux-gnu-gcc --sysroot={guest.arm64_root()}"
    return test_go.build_go(folder / name, version, name, *flags, GOARCH="arm64", CC=compiler)


GO_STEPS = {"callers": recording("callers", "sh -c 'stacks deep inlining 2>/out/callers'"),
            "switches": recording("switches", "stacks " + " ".join(2 * test_go.SWITCHES), "-F 999")}


def assert_go_stacks_are_right(outcome):
    callers = (outcome.files / "callers").read_text()
    test_go.assert_stacks_are_the_printed_callers(outcome.files / "callers.data", callers)
    test_go.assert_stacks_cross_the_switches(outcome.files / "switches.data")


def python_steps(python):
    command = f"{python} /work/stacks.py {' '.join(test_python.PLACES)}"
    return {"places": recording("places", command, "-F 199")}


def assert_python_stacks_are_right(outcome):
    test_python.assert_stacks_are_the_printed_callers(outcome.files / "places.data", outcome["places"].stdout)


@pytest.fixture(scope="module")
def debians_go_and_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    return boot(folder, GO_STEPS | python_steps("python3.11"), files=[test_python.SCRIPT],
                programs=[go_program(folder, "1.19", "stacks", *test_go.STRIPPED)], trees=debian_python())


def test_go_stacks_are_those_of_runtime_callers_across_every_switch(debians_go_and_python):
    assert_go_stacks_are_right(debians_go_and_python)


def test_python_stacks_are_those_of_traceback(debians_go_and_python):
    assert_python_stacks_are_right(debians_go_and_python)


@long
def test_the_current_go(tmp_path):
    program = go_program(tmp_path, "current", "stacks", *test_go.STRIPPED)
    assert_go_stacks_are_right(boot(tmp_path, GO_STEPS, programs=[program]))


@long
@pytest.mark.parametrize("version", test_go.VERSIONS)
def test_go_and_c_call_each_other(tmp_path, version):
    program = go_program(tmp_path, version, "callbacks")
    (tmp_path / "shared").mkdir()
    library = go_program(tmp_path / "shared", version, "callbacks", "-buildmode=c-shared")
    (tmp_path / "host.c").write_text("void goMain(void); int main(void) { goMain(); }")
    host = guest.arm64_program(tmp_path, str(tmp_path / "host.c"), f"-L{library.parent}", "-l:callbacks",
                               "-Wl,-rpath,/work")
    steps = {name: recording(name, name) for name in ("callbacks", "host")}
    outcome = boot(tmp_path, steps, files=[library], programs=[program, host])
    for name in steps:
        test_go.assert_go_and_c_interleave(folded(outcome.files / f"{name}.data"))


@long
def test_parked_goroutines_and_labels(tmp_path):
    steps = {"labels": recording("labels", "parked labels"),
             "park": recording("park", "parked park 2s", "-F 99 --off-cpu")}
    outcome = boot(tmp_path, steps, programs=[go_program(tmp_path, "current", "parked", *test_go.STRIPPED)])
    test_goroutines.assert_labels_are_those_of_the_instant(outcome.files / "labels.data")
    deep = folded(outcome.files / "park.data", *test_goroutines.PARKED, "--where", "job=deep")
    assert ("runtime.goexit", 1500) in {(stack[1], stack.count("main.descend")) for stack in deep}


@long
def test_asyncio_tasks(tmp_path):
    """Under emulation a look at the parked tasks is so slow that the next comes only after seconds."""
    steps = {"running": recording("running", "python3.11 /work/tasks.py running", "-F 199"),
             "waiting": "WAITING_SECONDS=15 " + recording("waiting", "python3.11 /work/tasks.py waiting",
                                                          "-F 99 --off-cpu")}
    outcome = boot(tmp_path, steps, files=[test_python.SCRIPT, test_python_tasks.TASKS],
                   trees=debian_python(), memory=2048)
    running, waiting = (test_python.printed_callers(outcome[name].stdout.splitlines()) for name in steps)
    found = test_python.callers_of_bottom(outcome.files / "running.data")
    assert {stack for stack in found if stack[0][0] == "<module>"} == running
    assert waiting <= source_stacks(outcome.files / "waiting.data", "--event", "off-cpu")


@long
def test_the_compiler_of_ocaml_5(tmp_path):
    compiler = "cd /tmp && cp /usr/lib/*/ocaml/*/list.ml . && " + recording("ocaml", "ocamlc.opt -c list.ml")
    outcome = boot_with_package(tmp_path, "ocaml", False, {"ocaml": compiler})
    stacks = folded(outcome.files / "ocaml.data")
    assert any(test_go.has(stack, "_start", "caml_program", "Maindriver.main", "caml_call_gc")
               for stack in stacks)
    assert whole_share(info(outcome.files / "ocaml.data")) > 0.98
    assert {caller for stack in stacks for caller, name in zip(stack, stack[1:])
            if name.endswith(".entry")} == {"caml_program"}, "nothing else starts a module"


def debian_python():
    """The packages come without bytecode, which would take the guest long to compile."""
    packages = guest.arm64_root("python3")

    def compile_library(root):
        library = shutil.copytree(packages / "usr/lib/python3.11", root / "usr/lib/python3.11", symlinks=True)
        run(sys.executable, "-m", "compileall", "-qq", "-x", "/(test|lib2to3|pydoc_data|encodings/cp)",
            "--invalidation-mode", "unchecked-hash", library, status=None)

    return [packages, toolbox.cached("arm64-python-bytecode", compile_library)]


@long
@pytest.mark.parametrize("version", test_python.VERSIONS[1:])
def test_later_pythons_with_bpf_and_with_trampolines(tmp_path, version):
    python = f"/opt/python{version}/bin/python{version}"
    dumps = recording("dumps", f"{python} -Xperf /work/stacks.py generators",
                      "-F 199 --call-graph dwarf,65528")
    trees = [guest.arm64_root("libc6"), installed(toolbox.conda_arm64, f"python{version}")]
    outcome = boot(tmp_path, python_steps(python) | {"dumps": dumps}, files=[test_python.SCRIPT], trees=trees,
                   memory=2048)
    assert_python_stacks_are_right(outcome)
    test_python.assert_trampolines_name_the_generators(outcome.files / "dumps.data")


@pytest.fixture(scope="module")
def java_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    home = installed(java_home, 17)
    run(home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-d", folder, *PROGRAMS.glob("java/*.java"))
    with zipfile.ZipFile(folder / "classes.jar", "w") as jar:
        for file in folder.glob("*.class"):
            jar.write(file, file.name)
    headers = [f"-I{home / name}" for name in ("include", "include/linux")]
    library = guest.arm64_program(folder, "java/callback.c", "-shared", "-fPIC", *headers)
    return [folder / "classes.jar", library]


def java_command(version):
    signing = "-XX:UseBranchProtection=standard" if version > 17 else ""
    return (f"/usr/lib/jvm/java-{version}-openjdk-arm64/bin/java {signing} -cp /work/classes.jar"
            " -Dlibrary=/work/callback")


def boot_with_java(folder, version, steps, **options):
    return boot_with_package(folder, f"openjdk-{version}-jre-headless", version == 17, steps, **options)


@long
@pytest.mark.parametrize("version", test_java.VERSIONS)
def test_java_stacks_are_those_of_get_stack_trace(tmp_path, java_files, version):
    java, few = java_command(version), ("inlining", "jni", "deoptimisation")
    commands = {"scenes": f"{' '.join(test_java.SHOW_ALL)} Stacks 2000000 {' '.join(test_java.SCENES)}",
                "interpreted": f"-Xint Stacks 30000 {' '.join(few)}",
                "recursion": "Stacks 15000000 recursion"}
    steps = {name: recording(name, f"{java} {words}", "-F 199") for name, words in commands.items()}
    outcome = boot_with_java(tmp_path, version, steps, files=java_files)

    def check(name, scenes):
        return test_java.check_against_printed(outcome.files / f"{name}.data", outcome[name].stdout, scenes)

    test_java.assert_inlining_and_jni_show(check("scenes", test_java.SCENES))
    check("interpreted", few)
    test_java.assert_the_recursion_has_every_frame(outcome.files / "recursion.data")
    assert whole_share(info(outcome.files / "scenes.data")) >= 0.97


STEP_JAVA = """mkfifo said; {java} -XX:CompileCommand=quiet {flags} Transitions >said & jvm=$!
{{ read ready; read thread; }} <said
set -- $(grep -m1 libjvm /proc/$jvm/maps)
step_java $jvm $thread $6 ${{1%-*}} 15000 2000; status=$?; kill -9 $jvm; exit $status"""


@long
@pytest.mark.parametrize("version, flags", test_java.MIXED_TIERS.items())
def test_every_instruction_between_java_methods(tmp_path, java_files, version, flags):
    steps = {"steps": STEP_JAVA.format(java=java_command(version), flags=" ".join(flags))}
    outcome = boot_with_java(tmp_path, version, steps, files=java_files,
                             programs=[guest.ARM64_BUILD / "tools/step_java"])
    # Two places are known to be marked as truncated. The stub that stops a thread at a poll saves every
    # register before it fetches the poll's address, and the interpreter's Math.sin keeps its caller in one.
    known = r"(?m)^lost at \w+;(SafepointBlob|method entry point \(kind = java_lang_math_sin\);\w+) \d+\n"
    test_java.assert_every_step_is_right(re.sub(known, "", outcome["steps"].stdout))


@long
@pytest.mark.parametrize("version", [18, 20])
def test_every_javascript_frame_is_there_in_order(tmp_path, version):
    steps = {}
    for tier, flags in test_node.TIERS.items():
        known = " ".join(flag for flag in flags if "maglev" not in flag)  # Neither runs it.
        steps[tier] = recording(tier, f"node {known} /work/calls.js 1500 3", "-F 199")
    outcome = boot_with_package(tmp_path, "nodejs", version == 18, steps, files=[test_node.CALLS])
    for tier in steps:
        test_node.assert_javascript_frames_are_in_order(outcome.files / f"{tier}.data")
