"""Names, inline frames and lines, checked against binutils and LLVM, and the search for files."""

import os
import random
import re
import shutil
from pathlib import Path

import guest
import pytest
from containers import record_in_container
from harness import BUILD, PROGRAMS, conda, folded, needs_root, rootward, run

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6").resolve()
ROUNDS = 50_000_000
CHAIN = ["shop::checkout<long>", "operator()", "shop::(anonymous namespace)::Basket::weigh",
         "shop::Till::ring"]


def describe(binary, addresses, *identity):
    """For each address its (function, file, line) triples, outermost first; and the notes."""
    done = run(BUILD / "tools" / "name_addresses", binary, *identity,
               input="".join(f"{address:x}\n" for address in addresses))
    rows = [line.split("\t") for line in done.stdout.splitlines()]
    assert len(rows) == len(addresses)
    return [list(zip(row[0::3], row[1::3], map(int, row[2::3]))) for row in rows], done.stderr


def symbols(binary, *flags):
    """Maps each function's symbol to its range of addresses."""
    rows = (line.split() for line in run("nm", "-S", "--defined-only", *flags, binary).stdout.splitlines())
    return {row[3]: range(int(row[0], 16), int(row[0], 16) + int(row[1], 16))
            for row in rows if len(row) == 4 and row[2] in "tTW"}


def code_of(binary):
    return sorted({address for extent in symbols(binary).values() for address in extent})


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1]


def function_at(binary, address, *identity):
    return describe(binary, [address], *identity)[0][0][0][0]


def places_by_llvm(binary, addresses):
    text = run("llvm-symbolizer", "--functions=none", "--obj", binary,
               input="".join(f"{address:#x}\n" for address in addresses)).stdout
    blocks = [[line.rsplit(":", 2) for line in block.splitlines()] for block in text.strip().split("\n\n")]
    return [[(os.path.basename(file), int(line)) for file, line, _ in reversed(block)] for block in blocks]


def disagreements_with_llvm(binary, addresses):
    ours = [[(os.path.basename(file) or "??", line) for _, file, line in frame]
            for frame in describe(binary, addresses)[0]]
    return [(hex(address), mine, theirs)
            for address, mine, theirs in zip(addresses, ours, places_by_llvm(binary, addresses))
            if [place for place in mine if place[1]] != [place for place in theirs if place[1]]]


@pytest.fixture
def program(compiled):
    return compiled("names.cc", "-g")


@pytest.fixture
def split(program, tmp_path):
    """A stripped copy of the program and its debug file, and a check that the first has full names."""
    addresses = code_of(program)
    expected = describe(program, addresses)[0]
    run("objcopy", "--only-keep-debug", program, "names.debug")
    run("strip", program, "-o", "names")

    def is_named(binary, *identity):
        return describe(binary, addresses, *identity)[0] == expected

    return tmp_path / "names", tmp_path / "names.debug", is_named


@pytest.mark.parametrize("compiler, flags", [
    ("g++", "-g"), ("g++", "-gdwarf-4 -fuse-ld=gold"), ("g++", "-g -flto"), ("g++", "-g -gsplit-dwarf"),
    ("clang++", "-g -fuse-ld=lld"), ("clang++", "-gdwarf-4 -no-pie"), ("clang++", "-g -gsplit-dwarf"),
])
def test_inline_frames_and_lines_agree_with_llvm(tmp_path, compiler, flags):
    run(compiler, "-O2", *flags.split(), "-c", PROGRAMS / "names.cc")
    run(compiler, "-O2", *flags.split(), "names.o", "-o", "names")
    program = tmp_path / "names"
    addresses = code_of(program)
    if (compiler, flags) != ("g++", "-g -gsplit-dwarf"):  # LLVM 14 misreads GCC's split range lists.
        assert disagreements_with_llvm(program, addresses) == []
    chains = {tuple(line[0] for line in frame) for frame in describe(program, addresses)[0]}
    deepest = max((chain for chain in chains if chain[0] == CHAIN[0]), key=len)
    assert [deepest[0], deepest[1].rpartition("::")[2], *deepest[2:]] == CHAIN
    assert deepest[1].startswith("shop::checkout<long")


def test_libc_agrees_with_llvm():
    extents = sorted(symbols(LIBC, "-D").values(), key=lambda extent: extent.start)
    chance = random.Random(1)
    addresses = [chance.choice(extent) for extent in extents if extent]
    assert len(disagreements_with_llvm(LIBC, addresses)) <= len(addresses) / 200


def test_the_plainest_alias_wins_and_versions_go(program):
    assert function_at(program, symbols(program)["__real_work"].start) == "work"
    exported = {name.partition("@")[0]: extent.start for name, extent in symbols(LIBC, "-D").items()}
    wanted = ["malloc", "free", "write", "read", "pthread_create", "printf", "__libc_start_main"]
    assert [frame[0][0] for frame in describe(LIBC, [exported[name] for name in wanted])[0]] == wanted


def test_a_cold_part_bears_its_functions_name(program):
    cold = next(extent for name, extent in symbols(program).items() if name.endswith(".cold"))
    assert function_at(program, cold.start) == "hidden"


@pytest.mark.parametrize("flags", ["", "-Wl,-z,ibtplt", "-Wl,-z,now",
                                   "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"])
def test_plt_stubs_are_named_for_their_targets(tmp_path, flags):
    Path("calls.c").write_text("int puts(), atoi(); int main() { return puts("") + atoi(""); }")
    run("gcc", "-fno-builtin", *flags.split(), "calls.c", "-o", "calls")
    listing = run("objdump", "--disassemble=main", "calls").stdout
    targets = [int(target, 16) for target in re.findall(r"call\s+([0-9a-f]+)", listing)]
    frames = describe(tmp_path / "calls", [target + offset for target in targets for offset in (0, 5)])[0]
    assert [frame[0][0] for frame in frames] == ["puts@plt", "puts@plt", "atoi@plt", "atoi@plt"]


@pytest.mark.parametrize("mangling", ["legacy", "v0"])
def test_rust_names_have_no_hashes(tmp_path, mangling):
    Path("shop.rs").write_text("""
        pub mod till { #[inline(always)] pub fn ring(x: &mut u64) { *x = 7 } }
        #[inline(never)] pub fn checkout(x: &mut u64) { till::ring(x) }""")
    flags = ["-C", "symbol-mangling-version=v0"] if mangling == "v0" else [
        "-Z", "unstable-options", "-C", "symbol-mangling-version=legacy"]
    run(conda("rust") / "rustc", "-gO", "--crate-type=lib", "--emit=obj", *flags, "shop.rs",
        env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    run("gcc", "-shared", "shop.o", "-o", "shop.so")
    start = next(extent.start for name, extent in symbols("shop.so").items() if "checkout" in name)
    frame = describe(tmp_path / "shop.so", [start])[0][0]
    assert [(name, line) for name, _, line in frame[:2]] == [("shop::checkout", 3), ("shop::till::ring", 2)]


def test_a_stripped_function_is_its_module_and_address(program, split):
    start = symbols(program)["main"].start
    frames, notes = describe(split[0], [start])
    assert frames == [[(f"names+{start:#x}", "", 0)]]
    assert "functions of names have no symbols" in notes


def test_a_note_lists_stripped_programs_of_one_name_once(compiled):
    for folder, flag in (("one", "-O1"), ("two", "-O2")):
        Path(folder).mkdir()
        shutil.copy(compiled("descend.c", "-s", flag), folder)
    notes = rootward("record", "--", "sh", "-c", "one/descend 3 50; two/descend 3 50").stderr
    assert re.search(r"Some functions of (.*) have no symbols", notes)[1].count("descend") == 1


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_a_debug_link_is_followed(split, compression):
    stripped, debug, is_named = split
    run("objcopy", f"--compress-debug-sections={compression}", debug)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    Path(".debug").mkdir()
    debug.rename(".debug/names.debug")
    os.mkfifo(debug)
    assert is_named(stripped)


def test_without_a_build_id_the_links_checksum_decides(split):
    stripped, debug, is_named = split
    run("objcopy", "-R", ".note.gnu.build-id", debug)
    run("objcopy", "-R", ".note.gnu.build-id", f"--add-gnu-debuglink={debug}", stripped)
    assert is_named(stripped)
    debug.write_bytes(debug.read_bytes() + b"\0")
    assert not is_named(stripped)


def test_dwz_files_are_found(program, split):
    stripped, debug, is_named = split
    shutil.copy(debug, "twin.debug")
    run("dwz", "-m", "shared.debug", debug, "twin.debug")
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    assert is_named(stripped)
    os.remove("shared.debug")
    assert not is_named(stripped)
    assert function_at(stripped, symbols(program)["main"].start) == "main"


def test_minidebuginfo_names_functions(program, split):
    stripped, debug, _ = split
    run("strip", "--strip-debug", debug)
    run("xz", debug)
    run("objcopy", "--add-section", f".gnu_debugdata={debug}.xz", stripped)
    assert function_at(stripped, symbols(program)["main"].start) == "main"


def put(source, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def test_files_are_found_under_symfs(split, tmp_path):
    stripped, debug, is_named = split
    id = build_id(stripped)
    put(stripped, "root/opt/names")
    put(debug, f"root/usr/lib/debug/.build-id/{id[:2]}/{id[2:]}.debug")
    assert is_named("/opt/names", id, tmp_path / "root")
    assert is_named("/opt/names", "", tmp_path / "root")


def test_beside_symfs_a_file_without_a_build_id_is_not_trusted(program, tmp_path):
    _, notes = describe(program, code_of(program)[:1], "", tmp_path / "root")
    assert "not found under --symfs, and has no build id" in notes


def test_files_are_found_in_perfs_cache(program, split, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run("perf", "buildid-cache", "--add", program)
    assert split[2]("/gone/names", build_id(program))


def test_another_build_is_never_used(program):
    start = symbols(program)["main"].start
    frames, notes = describe(program, [start], "ab" * 20)
    assert frames == [[(f"names+{start:#x}", "", 0)]]
    assert f"{program} is not the build that was recorded" in notes


def has_inline_frames(recording):
    return any(stack[-1] == CHAIN[-1] for stack in folded(recording))


@needs_root
def test_a_recording_without_dwarf_has_whole_named_stacks_and_no_inline_frames():
    run("g++", "-O2", "-g", PROGRAMS / "names.cc", "-o", "names")
    rootward("record", "-o", "with.data", "--", "./names", ROUNDS)
    rootward("record", "-o", "without.data", "--no-inline", "--", "./names", ROUNDS)
    assert has_inline_frames("with.data")
    stacks = [stack for stack in folded("without.data") if CHAIN[0] in stack]
    assert stacks and all(stack[1] == "_start" and CHAIN[-1] not in stack for stack in stacks)


@needs_root
def test_a_containers_debug_files_are_found(split):
    stripped, debug, _ = split
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    Path("inside").mkdir()
    script = f"mount -t tmpfs none inside && cp names names.debug inside && exec inside/names {ROUNDS} wait"
    assert has_inline_frames(record_in_container(script, until_open="names.debug"))


@needs_root
@pytest.mark.parametrize("replace", ["cp", "mv"])
def test_a_program_that_is_replaced_never_gets_the_other_ones_names(program, record, replace):
    shutil.copy(program, "first")
    run("objcopy", "-g", "-R", ".note.gnu.build-id", "--prefix-symbols=wrong_", program, "second")
    stacks = folded(record("--", "sh", "-c", f"./first {ROUNDS}; {replace} second first"))
    assert any(stack[0] == "first" for stack in stacks)
    assert not any("wrong_" in name for stack in stacks for name in stack)


@pytest.mark.guest
def test_hidden_kernel_addresses_get_a_note_despite_a_saved_list(tmp_path):
    record = "rootward record -o /out/{}.data -- dd if=/dev/zero of=/dev/null bs=1M count=100".format
    outcome = guest.boot("6.1", tmp_path, {"shown": record("shown") + " && ls -l /run/rootward",
                                           "hidden": "sysctl kernel.kptr_restrict=2; " + record("hidden")})
    assert any("vfs_read" in stack for stack in folded(outcome.files / "shown.data"))
    assert re.search(r"-rw------- .* kallsyms-", outcome["shown"].stdout)
    assert not any("vfs_read" in stack for stack in folded(outcome.files / "hidden.data"))
    assert "kptr_restrict" in outcome["hidden"].stderr
