"""Seeds for the fuzzers that read programs, cut from those in tests/programs.

tests/fuzz/binaries.cc says what the pieces of each input are.
"""

import os
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[1] / "tests" / "programs"
GO = "/usr/lib/go-1.19/bin/go"
SEPARATOR = b"#CUT"

# No compiler writes these of its own accord: expressions, a saved state and a signal frame.
RARE_RULES = """
.globl f
f: .cfi_startproc
.cfi_signal_frame
nop; .cfi_remember_state; .cfi_register 3, 0; .cfi_val_offset 12, 16
nop; .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
nop; .cfi_escape 0x10, 6, 8, 0x12, 0x28, 1, 0, 0x96, 0x94, 8, 0x20
nop; .cfi_restore_state; .cfi_undefined 16
ret
.cfi_endproc
"""

Section = tuple[int, bytes]


def sections_of(path: Path) -> dict[str, Section]:
    """Each section's address and content."""
    image = path.read_bytes()
    table, count, names = struct.unpack_from("<Q12xHH", image, 40)
    headers = [struct.unpack_from("<I12xQQQ", image, table + 64 * index) for index in range(count)]
    return {image[headers[names][2] + name:].split(b"\0", 1)[0].decode(): (address, image[start:start + size])
            for name, address, start, size in headers}


def compiled(scratch: Path, source: str | Path, *flags: str) -> Path:
    program = scratch / "program"
    small = ["-Os", "-Wl,-z,noseparate-code,-z,norelro,--build-id", f"-ffile-prefix-map={PROGRAMS}=."]
    subprocess.run(["gcc", *small, source, *flags, "-o", program], check=True, cwd=PROGRAMS)
    return program


def as_input(sections: list[Section], places: list[int]) -> bytes:
    """`places` count from the start of the code; the stack returns to each of them."""
    stack = [word for place in places for word in (place + 1, 0x8000 + 8 * len(places))]
    return SEPARATOR.join([*(struct.pack("<I", address) + content for address, content in sections),
                           *(struct.pack(f"<{len(words)}H", *words) for words in (places, stack))])


def cfi_seeds(scratch: Path) -> Iterator[bytes]:
    (scratch / "rare.s").write_text(RARE_RULES)
    builds: list[tuple[str | Path, list[str]]] = [
        ("descend.c", []),
        ("descend.c", ["-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-g"]),
        ("descend.c", ["-mstackrealign", "-mincoming-stack-boundary=3", "-fexceptions"]),
    ]
    if os.uname().machine != "x86_64":
        builds.pop()
    else:
        builds.append((scratch / "rare.s", ["-shared", "-nostdlib", "-Wa,--noexecstack"]))
    for source, flags in builds:
        found = sections_of(compiled(scratch, source, *flags))
        size = len(found[".text"][1])
        names = (".text", ".eh_frame", ".eh_frame_hdr", ".debug_frame")
        yield as_input([found.get(name, (0, b"")) for name in names], list(range(0, size, size // 12 + 1)))


def elf_seeds(scratch: Path) -> Iterator[bytes]:
    yield compiled(scratch, "descend.c").read_bytes()
    yield compiled(scratch, "inlined_loop.c", "-g", "-gz=zlib-gnu").read_bytes()
    program = compiled(scratch, "inlined_loop.c", "-g", "-fcf-protection" if os.uname().machine == "x86_64"
                       else "-O2")
    yield program.read_bytes()
    # As if for aarch64, with one of its stubs at the start of each 16 bytes of the PLT.
    image, plt = program.read_bytes(), sections_of(program)[".plt"][1]
    stub = struct.pack("<4I", 0x90000010, 0xf9400211, 0x91000210, 0xd61f0220)
    yield image[:18] + b"\xb7" + image[19:].replace(plt, stub * (len(plt) // 16))
    commands = """objcopy --only-keep-debug --strip-debug program mini && xz -f mini
        objcopy --compress-debug-sections=zstd program packed
        objcopy -S --add-section .gnu_debugdata=mini.xz --add-gnu-debuglink=packed program stripped"""
    subprocess.run(["sh", "-ec", commands], check=True, cwd=scratch)
    yield from ((scratch / name).read_bytes() for name in ("packed", "stripped"))


def small_go_table(table: bytes, trees: bytes, count: int) -> tuple[bytes, bytes, list[int]]:
    """Go 1.19's table, cut to its first functions; their inline trees; their starts, and the last's end."""
    offsets = struct.unpack_from("<5Q", table, 32)
    functions = table[offsets[4]:]
    index = struct.unpack_from(f"<{2 * count + 2}I", functions)
    pairs = records = kept_trees = b""
    for entry, start, end in zip(index[::2], index[1::2], index[3::2]):
        record = bytearray(functions[start:end])
        place = 40 + 4 * (struct.unpack_from("<I", record, 28)[0] + 3)
        if record[39] > 3 and (tree := struct.unpack_from("<I", record, place)[0]) < len(trees):
            struct.pack_into("<I", record, place, len(kept_trees))
            kept_trees += trees[tree:tree + 100]
        pairs += struct.pack("<2I", entry, 8 * count + 8 + len(records))
        records += record
    parts = [table[offset:offset + size] for offset, size in zip(offsets, (400, 32, 120, 1500))]
    starts = [72 + sum(map(len, parts[:number])) for number in range(5)]
    header = table[:8] + struct.pack("<Q16x5Q", count, *starts)
    pairs += struct.pack("<2I", index[-2], 0)
    return b"".join([header, *parts, pairs, records]), kept_trees, [*index[::2]]


def go_seeds(scratch: Path) -> Iterator[bytes]:
    environment = {"HOME": str(scratch), "CGO_ENABLED": "0", "GOPROXY": "off"}
    subprocess.run([GO, "build", "-trimpath", "-o", scratch / "go-program", "stacks.go", "work.go"],
                   check=True, cwd=PROGRAMS / "go", env=environment)
    found = sections_of(scratch / "go-program")
    text, code = found[".text"]
    address, table = found[".gopclntab"]
    data, variables = found[".noptrdata"]
    place = variables.index(struct.pack("<2Q", address, address + 96))
    module = list(struct.unpack_from("<41Q", variables, place))
    rodata, constants = found[".rodata"]
    table, trees, starts = small_go_table(table, constants[module[38] - rodata:], 10)
    module[1], module[21], module[38] = address + 72, text + starts[-1], rodata
    relocations = b"".join(struct.pack("<3Q", data + 8 * at, 8, module[at]) for at in (0, 1, 21, 22, 38))
    # The module's pointers are in their places, or are left to the loader.
    for in_place, relocated in ((struct.pack("<41Q", *module), b""), (bytes(8), relocations)):
        yield as_input([(text, code[:64]), (address, table), (rodata, trees), (data, in_place),
                        (0x100, found[".go.buildinfo"][1][:48]), (0x200, relocated)],
                       [start + 20 for start in starts])
