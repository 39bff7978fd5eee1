"""Native code that is not mapped plainly from its ELF file. Its stacks are known by construction."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import guest
import pytest
import toolbox
from harness import ROOTWARD, folded, installed, needs_root, run, weight
from processes import await_samples, outlasting

pytestmark = needs_root
MILLISECONDS = 400
MATRIX = bool(os.environ.get("ROOTWARD_MATRIX"))


def assert_runs_in(recording, *path):
    """Most samples end with `path`, and all that have its last function are whole and end so."""
    stacks = folded(recording)
    own = {stack: count for stack, count in stacks.items() if path[-1] in stack}
    assert weight(own) > weight(stacks) / 2, stacks
    for stack in own:
        assert stack[1] == "_start" and stack[:stack.index(path[-1]) + 1][-len(path):] == path
    assert not any("[unknown]" in stack for stack in stacks if "main" in stack)


@pytest.mark.parametrize("how, flags", [
    ("anonymous", ""), ("memfd", "-no-pie"), ("deleted", "-fuse-ld=lld"),
    ("memfd", "-Wl,-z,noseparate-code")])
def test_text_that_is_moved_while_we_watch(compiled, record, how, flags):
    program = compiled("moved_text.c", *flags.split())
    assert_runs_in(record("--", *outlasting(program, how, MILLISECONDS)), "main", "outer", "inner")


@pytest.mark.parametrize("how", ["anonymous", "everything", "deleted"])
def test_text_that_was_moved_before_we_attach(compiled, record, how):
    with subprocess.Popen([compiled("moved_text.c"), how, "60000"], stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout.readline() == b"moved\n"
            assert_runs_in(record("-p", program.pid, "--for", "400ms"), "main", "outer", "inner")
        finally:
            program.kill()


def test_moved_text_without_root(compiled, record_as_user):
    record_as_user("--", *outlasting(compiled("moved_text.c"), "memfd", MILLISECONDS))
    assert_runs_in("rootward.data", "main", "outer", "inner")


@pytest.mark.guest
@pytest.mark.slow
def test_text_in_huge_pages(compiled, tmp_path):
    program = compiled("moved_text.c", "-static", "-Wl,-z,max-page-size=0x200000")
    step = "sysctl vm.nr_hugepages=4 && rootward record -o /out/huge.data -- moved_text hugetlb 1500"
    outcome = guest.boot("6.1", tmp_path, {"huge": step}, programs=[program])
    assert outcome["huge"].status == 0, outcome["huge"].stderr
    assert_runs_in(outcome.files / "huge.data", "main", "outer", "inner")


# It boots a guest, and differs from a plain memfd only in what the kernel does.
test_text_in_huge_pages.__test__ = MATRIX


@pytest.fixture
def plugin(compiled):
    library = compiled("own_library.c", "-shared", "-fPIC", "-nostdlib", "-Wl,-e,plugin_run")
    return shutil.copy(library, "./plugin.so")


def test_a_library_that_the_program_reads_into_memory(compiled, record, plugin):
    recording = record("--", *outlasting(compiled("own_loader.c"), "read", MILLISECONDS, plugin))
    assert_runs_in(recording, "main", "plugin_run", "plugin_inner")


def test_without_its_file_it_keeps_its_callers_and_exported_names(compiled, record, plugin):
    inner = next(line.split()[0] for line in run("nm", plugin).stdout.splitlines() if "plugin_inner" in line)
    recording = record("--", *outlasting(compiled("own_loader.c"), "forget", MILLISECONDS, plugin))
    assert_runs_in(recording, "main", "plugin_run", f"[ELF in memory]+{int(inner, 16):#x}")


@pytest.fixture
def from_archive(compiled, plugin):
    """A command that runs the second of two libraries in a zip file, which are aligned as Android's are."""
    run("objcopy", "--prefix-symbols=wrong_", plugin, "other.so")
    with zipfile.ZipFile("app.zip", "w") as archive:
        for name in ("other.so", "plugin.so"):
            entry = zipfile.ZipInfo(name)
            start = archive.fp.tell() + zipfile.sizeFileHeader + len(name)
            entry.extra = bytes(-start % os.sysconf("SC_PAGESIZE"))
            archive.writestr(entry, Path(name).read_bytes())
    return compiled("own_loader.c"), "map", MILLISECONDS, "app.zip", start + len(entry.extra)


def test_a_library_that_is_mapped_from_an_archive(record, from_archive):
    assert_runs_in(record("--", *from_archive), "main", "plugin_run", "plugin_inner")


def test_a_library_in_an_archive_in_perfs_recording(from_archive):
    run("perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "-F", 499,
        "--call-graph", "dwarf", "--", *from_archive)
    assert_runs_in("perf.data", "main", "plugin_run", "plugin_inner")


@pytest.mark.parametrize("how", ["replace", "move", "overwrite"])
def test_generated_code_at_a_librarys_addresses_never_gets_its_names(compiled, plugin, how):
    command = outlasting(compiled("own_loader.c"), how, str(MILLISECONDS), plugin)
    with subprocess.Popen([ROOTWARD, "record", "--", *command], stdin=subprocess.PIPE):
        await_samples("rootward.data")
    stacks = folded("rootward.data")
    generated = [stack[stack.index("run_generated") + 1:] for stack in stacks if "run_generated" in stack]
    assert ("[unknown]",) in generated
    assert not any("plugin" in name or "ELF" in name for stack in generated for name in stack)
    assert any(stack[-3:] == ("main", "plugin_run", "plugin_inner") for stack in stacks)


# Debian 12 has no UPX. Version 3 unpacks into anonymous memory, and version 4 into a memfd.
UPX_LIBRARIES = {"trixie": [], "bullseye": ["libucl1", "zlib1g"]}


@pytest.fixture(params=list(UPX_LIBRARIES)[:None if MATRIX else 1])
def upx(request):
    """The command that runs another release's UPX on that release's libraries."""
    packages = ["upx-ucl", "libc6", "libgcc-s1", "libstdc++6", *UPX_LIBRARIES[request.param]]

    def unpack(folder):
        folder.mkdir()
        options = guest.apt_options_for(request.param, folder / "apt")
        subprocess.run(["apt-get", *options, "update", "-qq"], check=True)
        subprocess.run(["apt-get", *options, "download", "-qq", *packages], cwd=folder, check=True)
        extract = "for each in *.deb; do dpkg-deb -x $each . || exit; done; rm -rf *.deb apt"
        subprocess.run(extract, shell=True, cwd=folder, check=True)

    root = installed(lambda name: toolbox.cached(name, unpack), f"upx-{request.param}")
    folders = list(root.glob("**/lib/x86_64-linux-gnu"))
    loader = next(root.glob("**/x86_64-linux-gnu/ld-linux-x86-64.so.2"))
    return loader, "--library-path", ":".join(map(str, folders)), root / "usr/bin/upx-ucl"


@pytest.mark.slow
@pytest.mark.parametrize("method, flags", [
    ("--nrv2b", ""), ("--nrv2d", "-no-pie"), ("--nrv2e", "-static"), ("--lzma", "-static")])
def test_a_packed_program_has_its_own_names(compiled, record, upx, method, flags):
    bulk = "-Wl,--whole-archive,-l:libz.a,--no-whole-archive"  # UPX refuses a tiny program.
    run(*upx, "-1", method, compiled("moved_text.c", bulk, *flags.split()), "-o", "packed")
    recording = record("--", *outlasting("./packed", "nowhere", MILLISECONDS))
    assert_runs_in(recording, "main", "outer", "inner")


@pytest.mark.slow
def test_a_runtime_is_recognised_in_a_packed_program(record, upx):
    run(*upx, "-1", Path("/usr/bin/python3").resolve(), "-o", "python")
    script = "import time\ndef spin():\n while time.process_time() < 1.5: sum(range(9999))\nspin()"
    stacks = folded(record("--", "./python", "-Sc", script, env={"PYTHONHOME": "/usr"}))
    assert weight(stacks, lambda stack: stack[1] == "_start" and "spin" in stack) > weight(stacks) / 2
