"""Lets a static program hold a shared library: shared_to_object.py LIBRARY STEM writes STEM.s and STEM.ld.

The assembly has the library's segments byte for byte, with a label for each export and a reference in each
word that the dynamic loader would fill. The linker script keeps the segments at their distances from each
other, which the code relies on. This suits only a plain C library; any other is refused.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

WORD = 8
RELATIVE = {"R_X86_64_RELATIVE", "R_AARCH64_RELATIVE"}
SYMBOLIC = {"R_X86_64_64", "R_X86_64_GLOB_DAT", "R_X86_64_JUMP_SLOT",
            "R_AARCH64_ABS64", "R_AARCH64_GLOB_DAT", "R_AARCH64_JUMP_SLOT"}


@dataclass
class Segment:
    offset: int
    address: int
    file_size: int
    size: int
    flags: str
    alignment: int


class Library:
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.segments = [
            Segment(int(row[1], 16), int(row[2], 16), int(row[4], 16), int(row[5], 16), "".join(row[6:-1]),
                    int(row[-1], 16)) for row in self.rows("--segments") if row[0] == "LOAD"]
        self.symbols = [row for row in self.rows("--dyn-syms") if re.fullmatch(r"\d+:", row[0]) and row[7:]]

    def rows(self, table: str) -> list[list[str]]:
        text = subprocess.check_output(["env", "LC_ALL=C", "readelf", "-W", table, self.path], text=True)
        return [line.split() for line in text.splitlines() if line.strip()]

    def check_is_plain(self) -> None:
        tags = {row[1]: row[2:] for row in self.rows("--dynamic") if row[0].startswith("0x")}
        # Every library has one constructor, the compiler's own, which does nothing that we need.
        if (int(tags.get("(INIT_ARRAYSZ)", ["0"])[0]) > WORD or tags.keys() & {"(TEXTREL)", "(RELR)", "(REL)"}
                or any(row[3] in ("TLS", "IFUNC") for row in self.symbols)):
            sys.exit(f"{self.path} needs more of the dynamic loader than a static link can do")

    def label(self, address: int) -> str:
        index = max(index for index, segment in enumerate(self.segments) if segment.address <= address)
        return f".Lsegment{index} + {address - self.segments[index].address}"

    def references(self) -> dict[int, str]:
        """What belongs in each word that the loader would fill, by its address."""
        words = {}
        for row in self.rows("--relocs"):
            if not re.fullmatch(r"[0-9a-f]{16}", row[0]):
                continue
            if row[2] in RELATIVE:
                words[int(row[0], 16)] = self.label(int(row[3], 16))
            elif row[2] in SYMBOLIC:
                words[int(row[0], 16)] = f"{row[4].partition('@')[0]} {row[5]} 0x{row[6]}"
            else:
                sys.exit(f"{self.path} has a relocation of type {row[2]}, which a static link cannot do")
        return words

    def contents(self, segment: Segment, words: dict[int, str]) -> list[str]:
        lines, position, end = [], segment.address, segment.address + segment.file_size
        for stop in [*sorted(address for address in words if position <= address < end), end]:
            if stop > position:
                offset = segment.offset + position - segment.address
                lines.append(f'.incbin "{self.path}", {offset}, {stop - position}')
            if stop < end:
                lines.append(f".quad {words[stop]}")
            position = stop + WORD
        return [*lines, f".fill {segment.size - segment.file_size}"]

    def assembly(self) -> str:
        lines, words = [], self.references()
        for index, segment in enumerate(self.segments):
            flags = "a" + "w" * ("W" in segment.flags) + "x" * ("E" in segment.flags)
            lines += [f'.section .{self.name}.{index}, "{flags}", %progbits', f".Lsegment{index}:",
                      *self.contents(segment, words)]
        for _, value, _, kind, binding, _, section, versioned, *_ in self.symbols:
            name = versioned.partition("@")[0]
            if section == "UND" and binding == "WEAK":
                lines.append(f".weak {name}")
            elif section.isdigit() and kind in ("FUNC", "OBJECT"):
                lines += [f".globl {name}", f".hidden {name}", f".set {name}, {self.label(int(value, 16))}"]
        return "\n".join([*lines, '.section .note.GNU-stack, "", %progbits', ""])

    def linker_script(self) -> str:
        first = f".{self.name}.0"
        alignment = max(segment.alignment for segment in self.segments)
        lines = [f"{first} ALIGN({alignment}) : {{ KEEP(*({first})) }}"]
        for index, segment in list(enumerate(self.segments))[1:]:
            section = f".{self.name}.{index}"
            lines.append(f"{section} ADDR({first}) + {segment.address} : {{ KEEP(*({section})) }}")
        return "SECTIONS {\n" + "".join(f"  {line}\n" for line in lines) + "} INSERT AFTER .eh_frame;\n"


if __name__ == "__main__":
    stem = Path(sys.argv[2])
    library = Library(Path(sys.argv[1]).resolve(), stem.name)
    library.check_is_plain()
    stem.with_suffix(".s").write_text(library.assembly())
    stem.with_suffix(".ld").write_text(library.linker_script())
