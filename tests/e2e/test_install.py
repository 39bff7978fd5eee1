"""The program and the library as a user gets them: built from a git URL, then installed or packaged.

They are in one file, so that one worker builds them once.
"""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, folded, needs_root, parse_folded, run
from known_path import exact_share

pytestmark = pytest.mark.slow

ARCH = os.uname().machine


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} must be installed")


def require_recording():
    if os.geteuid() != 0 and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this kernel lets only root record")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with `prefix`, from cmake --install, and `root`, from the package, and the other files
    that `./dev package` makes. The sources are gone."""
    require("git", "rpmbuild", "dpkg-shlibdeps", "file", "ccache")
    if not (ROOT / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    folder = tmp_path_factory.mktemp("installed")
    origin, clone = folder / "origin.git", folder / "rootward"
    # A repository of the files as they are now, whether committed or not.
    run("git", "init", "--bare", origin)
    git = ["git", "--git-dir", origin, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email="]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot", cwd=ROOT)

    manual = (ROOT / "docs/install.md").read_text()
    commands = re.search(r"```sh\n(git clone .*?)```", manual, re.S)[1]
    cached = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": str(clone), "CCACHE_NOHASHDIR": "1"}
    environment = {**os.environ, **cached, "URL": origin.as_uri(), "PREFIX": str(folder / "prefix")}
    run("sh", "-ec", commands, cwd=folder, env=environment, timeout=3600)
    shutil.move(run(clone / "dev", "package", "--native", cwd=folder).stdout.strip(), folder / "rootward.deb")
    for made in (clone / "build").glob("rootward-*"):
        shutil.move(made, folder)
    run("dpkg-deb", "--extract", folder / "rootward.deb", folder / "root")
    shutil.rmtree(clone)
    return folder


@pytest.mark.parametrize("prefix", ["prefix", "root/usr"])
def test_it_records_whole_stacks_and_draws_them(installed, compiled, prefix):
    require_recording()
    program = installed / prefix / "bin/rootward"
    run(program, "record", "--", compiled("known_path.c"), 200, 0.3)
    assert exact_share(parse_folded(run(program, "export", "--format", "folded").stdout), 200) > 0.99
    run(program, "flame", "rootward.data")
    assert "<script" in Path("flame.html").read_text()


@pytest.mark.parametrize("prefix, zsh, page", [("prefix", "site-functions", ".1"),
                                               ("root/usr", "vendor-completions", ".1.gz")])
def test_the_manual_and_the_completions_are_where_their_readers_look(installed, prefix, zsh, page):
    program, share = installed / prefix / "bin/rootward", installed / prefix / "share"
    commands = re.findall(r"^  (\w+)  ", run(program, "--help").stdout, re.M)
    pages = {f"rootward{name}{page}" for name in ["", *(f"-{command}" for command in commands)]}
    assert set(os.listdir(share / "man/man1")) == pages
    for shell, script in [("bash", "bash-completion/completions/rootward"), ("zsh", f"zsh/{zsh}/_rootward"),
                          ("fish", "fish/vendor_completions.d/rootward.fish")]:
        assert (share / script).read_text() == run(program, "completion", shell).stdout
    manual = share / "doc/rootward"
    assert (ROOT / "LICENSE").read_text() in (manual / "copyright").read_text()
    assert {f"({name})" for name in os.listdir(manual / "notices")} == set(
        re.findall(r"\([\w-]+-dev\)", (manual / "copyright").read_text()))
    links = re.findall(r"\]\(([^)#:]+)[)#]", (manual / "README.md").read_text())
    assert links and all((manual / link).is_file() for link in links)


def test_the_package_depends_on_the_owner_of_each_library_that_it_loads(installed):
    def field(name):
        listed = run("dpkg-deb", "--field", installed / "rootward.deb", name).stdout
        return {entry.split()[0] for entry in listed.split(",")}

    files = [installed / "root/usr/bin/rootward", installed / "root/usr/lib/librootward.so"]
    needed = set(re.findall(r"Shared library: \[(.*)\]", run("readelf", "-d", *files).stdout))
    # A copy of elfutils inside would bring its licence's duties with it.
    assert {"libdw.so.1", "libelf.so.1"} <= needed
    machine = run("gcc", "-print-multiarch").stdout.strip()
    places = [f"{folder}/{machine}/{name}" for folder in ("/lib", "/usr/lib") for name in needed]
    owners = run("dpkg-query", "--search", *places, status=None).stdout.splitlines()
    assert {Path(line.split()[-1]).name for line in owners} == needed
    assert field("Depends") == {line.partition(":")[0] for line in owners}
    assert field("Recommends") == {"ca-certificates"}


def test_the_library_loads_no_http_client(installed):
    needed = run("readelf", "-d", installed / "root/usr/lib/librootward.so").stdout
    assert "libdw" in needed and not re.search("neon|ssl|crypto", needed)


@needs_root
def test_the_rpm_installs_into_an_empty_system_and_leaves_nothing_when_removed(installed, tmp_path):
    system = tmp_path / "system"
    rpm = ["rpm", "--root", system, "--dbpath", "/database"]
    run(*rpm, "--install", *installed.glob(f"rootward-*.{ARCH}.rpm"))
    assert run(*rpm, "--verify", "rootward").stdout == ""
    assert (system / "usr/bin/rootward").read_bytes() == (installed / f"rootward-{ARCH}").read_bytes()
    notices = run("chroot", system, "/usr/bin/rootward", "--licenses").stdout
    assert (system / "usr/share/licenses/rootward/notices").read_text() == notices
    pages = "usr/share/man/man1"
    assert set(os.listdir(system / pages)) == set(os.listdir(installed / "root" / pages))
    run(*rpm, "--erase", "rootward")
    assert [path for path in (system / "usr").rglob("*") if "rootward" in path.name] == []


@pytest.mark.parametrize("transport", ["oci-archive", "docker-archive"])
def test_the_image_holds_the_single_file_and_no_other(installed, transport):
    require("skopeo", "umoci")
    run("skopeo", "--insecure-policy", "copy", f"{transport}:{installed}/rootward-{ARCH}-image.tar",
        "oci:layout:copy")
    run("umoci", "unpack", "--rootless", "--image", "layout:copy", "bundle")
    (program,) = (path for path in Path("bundle/rootfs").rglob("*") if not path.is_dir())
    assert program.read_bytes() == (installed / f"rootward-{ARCH}").read_bytes()
    command = json.loads(Path("bundle/config.json").read_text())["process"]["args"]
    assert "Usage: rootward" in run(f"bundle/rootfs{command[0]}", *command[1:]).stdout


def test_the_single_file_can_be_linked_again_without_the_sources(installed):
    run("tar", "xf", installed / f"rootward-{ARCH}-relink.tar.gz")
    run("ld.lld", "@response.txt", cwd="relink")
    assert Path(f"relink/rootward-{ARCH}").read_bytes() == (installed / f"rootward-{ARCH}").read_bytes()


def test_without_apt_dev_lists_what_to_install(tmp_path):
    for tool in ("bash", "dirname", "uname", "sed", "tr", "awk", "paste", "fold"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    said = run(ROOT / "dev", "build", env={"PATH": str(tmp_path)}, status=1).stderr
    listed = re.findall(r"^build: (.*)", (ROOT / "scripts/packages.txt").read_text(), re.M)
    assert set(" ".join(listed).split()) <= set(said.split())
    assert "cannot go on without cmake ninja" in said


def test_the_library_exports_its_public_names_and_no_others(installed):
    library = installed / "root/usr/lib/librootward.so"
    assert "soname: [librootward.so.0]" in run("readelf", "-d", library).stdout
    exported = run("nm", "-DCj", "--defined-only", "--without-symbol-versions", library).stdout.splitlines()
    # Programs that are out there use these, so a line may be added to the file but never changed.
    assert set(exported) == set((ROOT / "tests/library/exported.txt").read_text().splitlines())


def test_each_header_stands_alone_on_the_standard_library(installed):
    headers = sorted((installed / "root/usr/include/rootward").iterdir())
    for header in headers:
        for included in re.findall(r"#include (.*)", header.read_text()):
            assert re.fullmatch(r"<(rootward/\w+\.h|[a-z_]+)>", included)
    run("clang++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-Wno-pragma-once-outside-header",
        "-fsyntax-only", "-I", installed / "root/usr/include", "-x", "c++", *headers)


@pytest.fixture(scope="module")
def examples(installed):
    """The package's own examples, built against it."""
    usr, build = installed / "root/usr", installed / "examples"
    run("cmake", "-S", usr / "share/doc/rootward/examples/library", "-B", build, "-G", "Ninja",
        f"-DCMAKE_PREFIX_PATH={usr}")
    run("cmake", "--build", build)
    return build


def listed_samples(examples, path):
    """(head, frames) for each sample; a frame is [function, file:line, module, mark]."""
    samples = []
    for line in run(examples / "list_samples", path).stdout.splitlines():
        if line.startswith("\t"):
            samples[-1][1].append(line[1:].split("\t"))
        else:
            samples.append((line.split("\t"), []))
    return samples


def test_the_library_reads_the_samples_that_perf_does(examples, compiled):
    require("perf")
    require_recording()
    program = compiled("descend.c", "-g")
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf", "-o", "perf.data",
        "--", program, 7, 200)
    samples = listed_samples(examples, "perf.data")
    script = run("perf", "script", "-i", "perf.data", "-G", "--ns", "-F", "tid,time").stdout
    assert [(head[1], int(head[2])) for head, _ in samples] == [
        (tid, int(time.replace(".", ""))) for tid, time in re.findall(r"(\d+) +([\d.]+):", script)]

    source = (PROGRAMS / "descend.c").read_text().splitlines()
    in_spin = [(head, frames) for head, frames in samples if frames and frames[0][0] == "spin"]
    assert len(in_spin) > 10
    for head, frames in in_spin:
        assert (head[0], head[3], head[5]) == ("descend", "cpu-clock", "whole")
        assert [frame[0] for frame in frames[:9]] == ["spin", *["descend"] * 7, "main"]
        for callee, (_, place, module, mark) in zip(frames, frames[1:9]):
            file, _, line = place.rpartition(":")
            assert (Path(file), Path(module), mark) == (PROGRAMS / "descend.c", program, "")
            assert f"{callee[0]}(" in source[int(line) - 1]


def test_the_library_reads_our_own_recording_and_refuses_other_files(examples):
    path = ROOT / "tests/fixtures/version-1.data"
    marks = {"kernel": "_[k]", "inlined": "_[i]", "": ""}
    plain, marked = Counter(), Counter()
    for head, frames in listed_samples(examples, path):
        plain[(head[0], *(frame[0] for frame in frames[::-1]))] += float(head[4])
        marked[(head[0], *(frame[0] + marks[frame[3]] for frame in frames[::-1]))] += float(head[4])
    assert plain == parse_folded(path.with_suffix(".folded").read_text())
    assert marked == folded(path, "--annotate") != plain
    assert "LICENSE" in run(examples / "list_samples", ROOT / "LICENSE", status=1).stderr


def test_the_library_unwinds_a_copy_of_50000_frames(examples):
    *lines, ending = run(examples / "unwind_self", 50_000).stdout.splitlines()
    frames = [line.split("\t") for line in lines]
    assert [name for name, _ in frames[:50_002]] == ["copy_stack", *["descend"] * 50_000, "main"]
    assert frames[-1][0] == "_start" and ending.startswith("whole")
    source = (ROOT / "examples/library/unwind_self.cc").read_text().splitlines()
    for (_, place), call in zip(frames, ["getcontext(", "copy_stack();", "descend(depth - 1)"]):
        assert call in source[int(place.rpartition(":")[2]) - 1]


def test_the_library_unwinds_for_either_processor(installed):
    require("clang", "ld.lld", "llvm-nm")
    prefix, sources = installed / "prefix", ROOT / "tests/library"
    run("g++", sources / "unwind_words.cc", f"-I{prefix}/include", f"-L{prefix}/lib", "-lrootward",
        f"-Wl,-rpath,{prefix}/lib", "-o", "unwind_words")
    for arch in ("x86_64", "aarch64"):
        run("clang", f"--target={arch}-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld",
            "-Wl,--no-rosegment", sources / "three_frames.S", "-o", arch)
        symbols = map(str.split, run("llvm-nm", arch).stdout.splitlines())
        at = {name: int(address, 16) for address, _, name in symbols}
        # Each call is followed by one instruction, and then by the next function.
        last = 1 if arch == "x86_64" else 4
        in_start, in_outer = at["outer"] - last, at["leaf"] - last
        words = [in_outer] * (arch == "x86_64") + [0] * 7 + [in_start]
        command = ["./unwind_words", arch, arch, at["leaf"], in_outer]
        assert run(*command, *words).stdout == "leaf outer _start whole\n"
        assert run(*command, *words[:-1]).stdout == "leaf outer unreadable\n"


def test_the_library_replays_calls(examples):
    def calls(n, depth):
        """Callees first."""
        inner = [("leaf", depth + 1)] if n < 2 else calls(n - 1, depth + 1) + calls(n - 2, depth + 1)
        return [*inner, ("fibonacci", depth)]

    output = run(examples / "replay_calls", 12).stdout
    ended = [(name, *map(int, numbers)) for name, *numbers in
             re.findall(r"call (\w+) depth (\d+) start (\d+) total (\d+) self (\d+)", output)]
    assert [(name, depth) for name, depth, *_ in ended] == calls(12, 1)
    *_, (_, _, first_start, first_total, _) = ended
    assert sum(self for *_, self in ended) == first_total > 0
    assert all(first_start <= start <= first_start + first_total - total for _, _, start, total, _ in ended)
    chains = [line.split()[1:] for line in output.splitlines() if line.startswith("in ")]
    assert chains == [["fibonacci"] * min(n, 3) for n in range(1, 13)] + [["leaf", "fibonacci", "fibonacci"]]
