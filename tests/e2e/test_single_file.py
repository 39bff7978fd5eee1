"""The single file, in roots that have nothing that it could use."""

import gzip
import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import debian_root
import guest
import pytest
from harness import BUILD, ROOT, folded, installed, needs_root, parse_folded, rootward, run, weight
from known_path import exact_share, expected_path, is_marked
from single_file import Root, single_file
from test_branch_traces import Truth, encode, own_calls
from test_downloads import Wanted
from web_servers import certificate, serving

pytestmark = [needs_root, pytest.mark.slow]

# The first exception of a static program would take three million steps.
UNSORTED_TABLES = "-Wl,--eh-frame-hdr,--defsym=__register_frame_info=0,--defsym=__deregister_frame_info=0"


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path / "root")


def check_is_small_and_static(program):
    assert program.stat().st_size < 15_000_000
    headers = run("readelf", "--wide", "--file-header", "--segments", "--dynamic", program).stdout
    assert "Position-Independent" in headers and not re.search("INTERP|NEEDED| RWE ", headers)


def test_it_is_small_and_static():
    check_is_small_and_static(single_file())


@pytest.mark.parametrize("way, depth", [("auto", 10_000), ("dwarf", 200)])
def test_it_records_whole_stacks_in_an_empty_root(root, compiled, way, depth):
    root.add(compiled("known_path.c", "-static"))
    root.record("record", "-F", 199, "--call-graph", way, "--", "/known_path", depth, 0.3)
    assert exact_share(root.stacks(), depth) == 1


def test_it_traces_counts_calls_and_diagnoses_in_an_empty_root(root, compiled):
    root.add(compiled("known_path.c", "-static"))
    assert "known_path" in root.record("trace", "-e", "write", "--stack", "--", "/known_path", 5, 0).stdout
    root.record("calls", "-f", "left", "-f", "right", "--", "/known_path", 50, 0)
    assert weight(parse_folded(root.read("export", "--format", "folded", "--weight", "count").stdout)) == 50
    assert json.loads(root.record("doctor", "--json").stdout)


@pytest.fixture(params=[[], ["-static"]], ids=["dynamic", "static"])
def add_musl_program(root, compiled, request):
    loader = f"/lib/ld-musl-{os.uname().machine}.so.1"
    root.add(loader, loader)
    return lambda source: root.add(compiled(source, *request.param, compiler="musl-gcc"))


def test_threads_of_musl_have_a_root(root, add_musl_program):
    add_musl_program("one_thread.c")
    root.record("record", "-F", 199, "--", "/one_thread")
    in_spin = [stack for stack in root.stacks() if "spin" in stack]
    assert in_spin and not any(map(is_marked, in_spin))
    assert {stack[stack.index("spin") - 1] for stack in in_spin} == {"thread_main"}


def test_it_records_musl_programs_where_there_is_only_musl(root, add_musl_program):
    add_musl_program("known_path.c")
    root.record("record", "-F", 199, "--", "/known_path", 2000, 0.3)
    in_spin = [stack for stack in root.stacks() if "spin" in stack]
    assert in_spin and not any(map(is_marked, in_spin))
    assert {stack[stack.index("main"):stack.index("spin") + 1] for stack in in_spin} == {expected_path(2000)}


def test_on_debian_11_it_uses_none_of_that_systems_libraries(root):
    packages = ["dash", "coreutils", "libc-bin", "libnss-extrausers"]
    debian_11 = installed(lambda suite: debian_root.unpacked(suite, *packages), "bullseye")
    shutil.copytree(debian_11, root.folder, symlinks=True, ignore=shutil.ignore_patterns("dev", "share"),
                    dirs_exist_ok=True)
    # This account is known only to a module of the system's C library, as one in LDAP would be.
    root.write("etc/nsswitch.conf", "passwd: extrausers\ngroup: extrausers\n")
    root.write("var/lib/extrausers/passwd", "ann:x:1200:1300::/:/bin/dash\n")
    root.write("var/lib/extrausers/group", "ann:x:1300:\nstaff:x:1400:ann\n")
    script = "id -G; seq 3000000 | sha256sum"
    done = root.record("record", "--user", "ann", "--", "dash", "-c", script,
                       under=["strace", "-o", root.folder / "calls", "-e", "execve,openat"])
    assert done.stdout.startswith("1300 1400\n")
    facts = json.loads(root.read("info", "--json").stdout)
    assert facts["whole"] == facts["samples"] - facts["kernel_only"] > 0
    assert any(stack[0] == "sha256sum" and "__libc_start_main" in stack for stack in root.stacks())
    ours = (root.folder / "calls").read_text().partition('execve("/rootward"')[2]
    assert "/proc/self" in ours and not re.search("libnss|gconv|locale", ours)


def test_it_finds_users_and_their_groups_without_getent(root):
    root.add(shutil.which("busybox"))
    root.write("etc/nsswitch.conf", "passwd: compat\ngroup: compat\n")
    root.write("etc/passwd", "ann:x:1200:1300::/:/bin/sh\n")
    root.write("etc/group", "ann:x:1300:\nstaff:x:50:ann\n")
    assert root.record("record", "--user", "ann", "--", "/busybox", "id", "-G").stdout == "1300 50\n"


@pytest.mark.parametrize("command", [
    "report", "report --tree", "info --json", "flame -o -", "export --format pprof -o -",
    "export --format firefox -o -", "diff rootward.data rootward.data"])
def test_it_writes_what_the_ordinary_build_does(root, command):
    root.add(ROOT / "tests/fixtures/version-2.data", "rootward.data")
    ordinary = rootward(*command.split(), cwd=root.folder, env={}).stdout
    assert root.read(*command.split()).stdout == ordinary != ""


def test_it_knows_the_widths_of_characters_without_a_locale(root):
    root.write("text", "main;" + "漢" * 100 + " 1\n")
    row = next(line for line in root.read("report", "text", COLUMNS="60").stdout.splitlines() if "漢" in line)
    assert 58 <= len(row) + row.count("漢") <= 60


def test_it_decodes_intel_pt(root, compiled):
    program = compiled("calls/control_flow.cc", "-static", UNSORTED_TABLES)
    encode(root.folder, program)
    root.add(program, program)
    stacks = parse_folded(root.record("export", "pt.data", "--format", "folded").stdout)
    assert stacks == folded(root.folder / "pt.data")
    assert own_calls(stacks) == Truth(root.folder, program).own_calls()


@pytest.mark.parametrize("compression", ["zlib", "zstd", "xz"])
def test_it_reads_compressed_recordings_and_debug_sections(root, compiled, compression):
    program = Path(shutil.copy(compiled("names.cc", "-g"), Path.cwd()))
    if compression == "xz":
        run("objcopy", "--only-keep-debug", program, "mini")
        run("xz", "mini")
        run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", program)
    else:
        run("objcopy", f"--compress-debug-sections={compression}", program)
    run("perf", "record", "-N", "-z", "--buildid-mmap", "-e", "cpu-clock:u", "-o", "perf.data", program,
        50_000_000)
    root.add(program, program)
    (root.folder / "perf.data.gz").write_bytes(gzip.compress(Path("perf.data").read_bytes()))
    (root.folder / "tmp").mkdir(exist_ok=True)
    stacks = parse_folded(root.record("export", "perf.data.gz", "--format", "folded").stdout)
    own = {stack for stack in folded("perf.data") if "shop::" in stack[-1]}
    assert own and own <= set(stacks)


@pytest.fixture(scope="module")
def wanted(compiled, tmp_path_factory):
    return Wanted(tmp_path_factory.mktemp("wanted"), compiled("names.cc", "-g"))


def can_fetch(root, wanted, url):
    root.add(wanted.data)
    root.add(wanted.data.with_name("names"), wanted.data.with_name("names"))
    root.write("etc/hosts", "127.0.0.1 localhost\n")
    root.write("etc/nsswitch.conf", "hosts: myhostname\n")
    environment = {"PATH": os.environ["PATH"], "DEBUGINFOD_URLS": url}
    done = root.record("export", "perf.data", "--format", "folded", "--debuginfod", env=environment)
    return "shop::Till::ring" in done.stdout


def test_it_fetches_over_http(root, wanted):
    with serving(wanted.answer) as server:
        assert can_fetch(root, wanted, server.url)


@pytest.mark.parametrize("authorities",
                         ["etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt"])
def test_it_fetches_over_https_with_each_systems_authorities(root, wanted, authorities):
    ours = certificate(".", "localhost")
    # With this, a build that read the machine's settings for OpenSSL would have no ciphers.
    root.write("usr/lib/ssl/openssl.cnf", "openssl_conf=a\n[a]\nproviders=b\n[b]\nnull=c\n[c]\nactivate=1\n")
    with serving(wanted.answer, ours) as server:
        assert not can_fetch(root, wanted, server.url)
        root.add(ours, authorities)
        assert can_fetch(root, wanted, server.url)


def test_it_can_be_linked_again_and_trusts_its_own_authorities_only_where_there_are_none(root, wanted):
    run("tar", "xf", BUILD / "single-file/relink.tar")
    run("ld.lld", "@response.txt", "-o", "../same", cwd="relink")
    assert Path("same").read_bytes() == single_file().read_bytes()

    ours = certificate(".", "localhost")
    part = next(Path("relink").rglob("fallback_certificates.cc.o"))
    assert Path("/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt").read_bytes() in part.read_bytes()
    Path("ours.cc").write_text("#include <string_view>\n"
                               "namespace rootward { std::string_view fallback_certificates() {"
                               f'return R"({ours.read_text()})"; }} }}')
    run("g++", "-c", "ours.cc", "-o", part)
    run("ld.lld", "@response.txt", "-o", root.folder / "rootward", cwd="relink")
    with serving(wanted.answer, ours) as server:
        root.add(certificate(".", "other.invalid"), "etc/ssl/cert.pem")
        assert not can_fetch(root, wanted, server.url)
        (root.folder / "etc/ssl/cert.pem").unlink()
        assert can_fetch(root, wanted, server.url)


def test_it_has_the_notice_and_the_version_of_each_library_inside(root):
    notices = root.read("--licenses").stdout
    with tarfile.open(BUILD / "single-file/relink.tar") as inputs:
        paths = [name.removeprefix("relink") for name in inputs.getnames()]
    archives = [path for path in paths if re.fullmatch(r"/usr/lib/[\w-]+/[^/]+\.a", path)]
    owners = set(re.findall(r"^(\S+): ", run("dpkg-query", "--search", *archives).stdout, re.M))
    assert len(owners) > 10
    for package in [*owners, "libzydis-dev", "libipt-dev", "libfmt-dev", "ca-certificates"]:
        source = run("dpkg-query", "-Wf", "${source:Package} ${source:Version}", package).stdout
        assert f"\n  {source}\n" in notices
        assert Path("/usr/share/doc", package.partition(":")[0], "copyright").read_text() in notices
    for licence in ["LGPL-2", "LGPL-2.1", "LGPL-3", "GPL-3", "Apache-2.0", "MPL-2.0"]:
        assert Path("/usr/share/common-licenses", licence).read_text() in notices
    assert (ROOT / "LICENSE").read_text() in notices


@pytest.mark.guest
@pytest.mark.arm64
def test_the_file_for_aarch64_records_and_decodes_in_an_empty_root(tmp_path):
    program = guest.ARM64_BUILD / "rootward-aarch64"
    if not program.exists():
        pytest.skip("there is no cross build; ./dev test --arm64 makes it")
    check_is_small_and_static(program)
    empty = tmp_path / "tree/empty"
    guest.place(program, empty / "rootward")
    guest.arm64_program(empty, "known_path.c", "-static")
    # An x86-64 program without unwind tables makes it decode that processor's instructions.
    run("gcc", "-O2", "-static", "-fno-asynchronous-unwind-tables", ROOT / "tests/programs/known_path.c",
        "-o", tmp_path / "x86")
    run("perf", "record", "-N", "-e", "cpu-clock:u", "-F", 99, "--call-graph", "dwarf",
        "-o", empty / "perf.data", tmp_path / "x86", 20, 0.2)
    guest.place(tmp_path / "x86", empty / tmp_path.relative_to("/") / "x86")
    inside = "chroot /empty /rootward"
    ran = guest.boot("arm64-6.1", tmp_path, {
        "mount": "cd /empty; mkdir proc sys; mount -t proc p proc; mount --rbind /sys sys",
        "record": f"{inside} record -e cpu-clock -F 199 -- /known_path 2000 0.4",
        "own": f"{inside} export --format folded",
        "foreign": f"{inside} export perf.data --format folded",
        "notices": f"{inside} --licenses | head -n 70",
    }, trees=[empty.parent], instruction_time=4)
    assert ran["record"].status == 0, ran["record"].stderr
    assert exact_share(parse_folded(ran["own"].stdout), 2000) == 1
    assert exact_share(parse_folded(ran["foreign"].stdout), 20) == 1
    assert "\n  glibc 2.36" in ran["notices"].stdout
