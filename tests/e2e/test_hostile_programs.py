"""A profiled program's own files cannot crash the recorder, hang it or use up its memory."""

import json
import lzma
import os
import shutil
import struct
from pathlib import Path

import pytest
from bombs import GIB, MIB, capped, zstd
from harness import PROGRAMS, folded, needs_root, run, weight

# A cap on the address space does not go with ASan.
pytestmark = [pytest.mark.slow, needs_root]

SHF_COMPRESSED = 0x800


class Program:
    """A copy of a program, whose section headers can be changed. The loader does not read them."""

    def __init__(self, original):
        self.path = Path(shutil.copy(original, "program")).resolve()

    def header_of(self, name):
        image = self.path.read_bytes()
        table, count, names = struct.unpack_from("<Q12xHH", image, 40)
        strings = struct.unpack_from("<Q", image, table + 64 * names + 24)[0]
        wanted = name.encode() + b"\0"
        return next(at for at in range(table, table + 64 * count, 64)
                    if image.startswith(wanted, strings + struct.unpack_from("<I", image, at)[0]))

    def put(self, at, layout, *values):
        with self.path.open("r+b") as file:
            file.seek(at)
            file.write(struct.pack(layout, *values))

    def replace(self, name, content, size=None, flags=0):
        """With `size`, a hole in the file follows the content."""
        header, end = self.header_of(name), self.path.stat().st_size
        self.put(header + 8, "<Q", flags)
        self.put(header + 24, "<2Q", end, size or len(content))
        self.put(end, f"{len(content)}s", content)
        os.truncate(self.path, end + (size or len(content)))


def recorded(*command):
    """The stacks, and the notes as one text."""
    # A mapping of a sparse file takes addresses and no memory, so it is the heap that is capped.
    capped("record", "-F", 499, "--", *command, heap=GIB)
    notes = json.loads(capped("info", "--json").stdout)["notes"]
    return folded("rootward.data"), " ".join(notes)


def assert_whole_and_named(stacks):
    expected = ("main", "descend", "descend", "descend", "spin")
    assert weight(stacks, lambda stack: stack[-5:] == expected) > 0.5 * weight(stacks)


def test_a_symbol_table_of_a_terabyte(compiled):
    program = Program(compiled("descend.c"))
    program.replace(".symtab", b"", size=1 << 40)
    stacks, notes = recorded(program.path, 3, 200)
    assert f"Section .symtab of {program.path} passes the limit of 384 MiB" in notes
    assert weight(stacks, lambda stack: stack[-1].startswith("program+0x")) > 0.5 * weight(stacks)


def test_notes_of_a_terabyte(compiled):
    program = Program(compiled("descend.c"))
    program.replace(".note.ABI-tag", b"", size=1 << 40)
    assert_whole_and_named(recorded(program.path, 3, 200)[0])


def test_billions_of_sections(compiled):
    program = Program(compiled("descend.c"))
    program.put(program.header_of("") + 32, "<Q", 1 << 34)
    program.put(60, "<H", 0)
    os.truncate(program.path, 1 << 40)
    assert f"{program.path} passes the limit of 131,072 sections" in recorded(program.path, 3, 200)[1]


def test_a_debug_section_that_unpacks_to_gigabytes(compiled):
    program = Program(compiled("descend.c", "-g"))
    # Padding keeps it below the ratio of any one section.
    packed = struct.pack("<I4x2Q", 2, 2 * GIB, 1) + zstd(bytes(2 * MIB), (b"\0", 2 * GIB - 2 * MIB))
    program.replace(".debug_info", packed, flags=SHF_COMPRESSED)
    stacks, notes = recorded(program.path, 3, 200)
    assert f"Section .debug_info of {program.path} passes the limit of" in notes
    assert_whole_and_named(stacks)


def test_mini_debug_info_that_unpacks_without_end(compiled):
    packer = lzma.LZMACompressor(preset=0)
    Path("mini.xz").write_bytes(b"".join(packer.compress(bytes(MIB)) for _ in range(130)) + packer.flush())
    run("objcopy", "-S", "--add-section", ".gnu_debugdata=mini.xz", compiled("descend.c"), "program")
    stacks, notes = recorded("./program", 3, 200)
    assert "Some functions of program" in notes and weight(stacks) > 10


@pytest.mark.parametrize("fill, limit", [
    ("truncate -s 1T $map", "its size passes the limit of 4 GiB"),
    ("truncate -s 3G $map", "a line passes the limit of 16 MiB"),
    ("yes '1000 3fff f' | head -n 2000000 >$map", "the memory that it needs passes the limit of 512 MiB"),
])
def test_a_jit_map_past_a_limit_is_not_used(compiled, fill, limit):
    script = f'map=/tmp/perf-$$.map; echo $map >path; {fill}; exec "$0"'
    try:
        notes = recorded("sh", "-c", script, compiled("own_code.c"))[1]
    finally:
        os.remove(Path("path").read_text().strip())
    assert f"is not used: {limit}" in notes


def test_a_split_debug_file_that_is_cut_while_it_is_in_use():
    run("g++", "-O2", "-g", "-gsplit-dwarf", PROGRAMS / "names.cc", "-o", "program")
    (split,) = Path().glob("*.dwo")
    # The recorder has the file mapped once it has named the first run's frames.
    script = f"""until grep -q {split} /proc/$PPID/maps; do timeout 0.1 ./program 100000000000; done
                 truncate -s 0 {split}; timeout 1 ./program 100000000000; true"""
    assert weight(recorded("sh", "-c", script)[0], lambda stack: "main" in stack) > 10
