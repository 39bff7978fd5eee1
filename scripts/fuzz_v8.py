"""Seeds for the fuzzer of V8's heap, in the layout that tests/fuzz/v8.cc gives it."""

import struct
from collections.abc import Iterator

START = 0x40000
MAP, BYTECODE, CODE, SCOPE, SCRIPT, SHARED = 264, 205, 206, 272, 167, 274
REGEXP, MODULE, OTHER = 1100, 1102, 200
SOURCE_MAP = b'{"sources": ["a.ts"], "sourceRoot": "src", "names": ["f"], "mappings": "AAAAA,EACC;CACA"}'


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def smi(number: int) -> int:
    return number << 32


class Heap:
    def __init__(self) -> None:
        self.memory = bytearray(words(0, START, 0, START, START + 8, 0, 0, 0, 0, 0))
        self.meta_map = self.add(self.end() + 1, smi(MAP)) + 1

    def end(self) -> int:
        return START + len(self.memory)

    def add(self, *fields: int, tail: bytes = b"") -> int:
        address = self.end()
        self.memory += words(*fields) + tail + bytes(-(8 * len(fields) + len(tail)) % 16)
        return address

    def new(self, kind: int, *fields: int, tail: bytes = b"") -> int:
        return self.add(self.add(self.meta_map, smi(kind)) + 1, *fields, tail=tail) + 1

    def string(self, content: bytes) -> int:
        return self.new(8, smi(len(content)), tail=content)

    def byte_array(self, content: bytes) -> int:
        return self.new(OTHER, smi(len(content)), tail=content)

    def array(self, *elements: int) -> int:
        return self.new(OTHER, smi(len(elements)), *elements)

    def code(self, kind: int, data: int, positions: bytes, safepoints: bytes = b"") -> tuple[int, int]:
        """Gives the Code object, and an address among its instructions."""
        table = self.byte_array(positions)
        stream = self.end() + 16 + 64
        code = self.new(CODE, data, table, 0, stream + 1, stream + 16, kind, 32)
        self.add(self.meta_map, code, tail=bytes(32) + safepoints)
        return code, stream + 24

    def seed(self, *frames: tuple[int, ...]) -> bytes:
        slots = b"".join(words(*frame).ljust(64, b"\0") for frame in frames)
        return b"#CUT".join([slots, bytes(self.memory) + bytes(64), SOURCE_MAP])


def javascript() -> bytes:
    """One function in each tier, and a regular expression."""
    heap = Heap()
    source = heap.new(41, smi(8), heap.string(b"f()\n"), heap.string(b"g()\n"))
    script = heap.new(SCRIPT, source, heap.string(b"/a.js"), *[0] * 13)
    bytecode = heap.new(BYTECODE, smi(4), 0, heap.byte_array(b"\0\4\4\x10"), 0, 0, 0, 0, tail=b"\5\0\5\0")
    scope = heap.new(SCOPE, smi(3 << 12), 0, 0, heap.string(b"f"), 0, 0, smi(8))
    shared = heap.new(SHARED, bytecode, scope, 0, script)
    closure = heap.new(OTHER, 0, 0, 0, shared)
    translations = heap.byte_array(b"\4\0\4\4\1\0\0\0\1\4\0\0")
    inlinings = heap.byte_array(words(4, 0))
    data = heap.array(translations, smi(1), heap.array(shared), 0, 0, 0, shared, inlinings, *[0] * 6)
    baseline = heap.code(11, bytecode, b"\4\4\4")[1]
    maglev = heap.code(12, data, b"", struct.pack("<4I", 1, 1 | 1 << 4 | 1 << 7, 0, 0) + b"\x08\1\0\0")[1]
    turbofan = heap.code(13, data, b"\2\x88\x80\x80\x80\x10")[1]
    matcher, matching = heap.code(3, 0, b"")
    regexp = heap.new(REGEXP, 0, 0, heap.array(0, heap.string(b"a+"), 0, matcher))
    return heap.seed((0, closure, closure, 0, bytecode, smi(65)), (baseline, closure, closure, 0, bytecode),
                     (maglev,), (turbofan,), (matching, 0, 0, 0, 0, 0, 0, regexp))


def webassembly() -> bytes:
    """A module with one function in its map and one in its list."""
    heap = Heap()
    content = b"\0asm\1\0\0\0" b"\2\7\1\1m\1i\0\0" b"\7\5\1\1e\0\1" b"\0\x0b\4name\1\4\1\2\1n"
    holder = heap.add(heap.add(tail=content), len(content))
    module = heap.add(*[0] * 72)
    table, first, second = (heap.add(module, 0x900000 + 64 * index, 0, 64, function << 32, 0, 0, 0, 0)
                            for index, function in enumerate((2**32 - 1, 1, 2)))
    root = heap.add(0, module + 24, 0, 0, 0x900040, first)
    listed = heap.add(second)
    fields = words(holder, 0, table, 0, root, root, root, 1, listed, listed + 8)
    heap.memory[module - START:module - START + len(fields)] = fields
    foreign = heap.new(OTHER, heap.add(0, 0, 0, heap.add(module)))
    script = heap.new(SCRIPT, 0, heap.string(b"wasm://wasm/1"))
    instance = heap.new(OTHER, heap.new(MODULE, 0, 0, foreign, script))
    return heap.seed((0x900048, 8, instance), (0x900088, 8, instance))


def seeds() -> Iterator[bytes]:
    yield javascript()
    yield webassembly()
