"""Small, valid inputs for the fuzzers to start from.

They come from our own fixtures, exporters and test programs, and from ../shared/corpus if it is there.
"""

import gzip
import struct
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import fuzz_binaries
import fuzz_v8

ROOT = Path(__file__).resolve().parents[1]
CORPUS = ROOT.parent / "shared" / "corpus"

# Of each target's choices (an input's first byte), those that the seeds start with, in turn.
CHOICES = {"perf_data": [0x00, 0x45, 0x31, 0x87], "text": [0x00, 0x01, 0x45], "pprof": [0x00, 0x11],
           "recording": [0x00, 0x07, 0x08], "cfi": [0x02, 0x00, 0x04], "jitdump": [0x30, 0xf0],
           "go": [0x08, 0x10, 0x0a], "elf": [0x00, 0x01], "v8": [0x02, 0x03]}

TEXTS = [
    b"app;_start;main;f_[i];g_[j];h_[k] 3\napp;[truncated: budget];f 2.5\n",
    b"main:3;f:9 [4]\nmain:3;g [1]\n",
    b"main;f 1 2\nmain;g 3 4\n",
    "a;b 1\r\na;c 2\r\n".encode("utf-16"),
    b"# captured on : Monday\n# cmdline : app\napp 7/7 [001] 5.000001: 100 cpu-clock:\n"
    b"\t  4010 inner+0x4 (inlined)\n  a.c:3\n\t  4010 _Z5outeri+0x10 (/bin/app)\n  a.c:9\n"
    b"\t  5000 A::f->B::g (/tmp/perf-7.map)\n\t  4000 _start+0x1 (/bin/app)\n\n"
    b"app 7/7 [001] 5.1: PERF_RECORD_LOST lost 3\n",
    b"app 7/7 [000] 1.000000001: 1 branches:u: tr strt 0 [unknown] ([unknown]) => 400 _start+0x0 (/a)\n"
    b"app 7/7 [000] 1.000000002: 1 branches:u: call 404 _start+0x4 (/a) => 500 f+0x0 (/a)\n"
    b"app 7/7 [000] 1.000000003: 1 branches:u: jmp (x) 504 f+0x4 (/a) => 600 g.cold+0x0 (/a)\n"
    b"app 7/7 [000] 1.000000004: 1 branches:u: tx abrt 604 g+0x4 (/a) => 508 f+0x8 (/a)\n"
    b"app 7/7 [000] 1.000000005: 1 branches: syscall 50a f+0xa (/a) => ffffffff81000000 entry+0x0 ([k])\n"
    b"app 7/7 [000] 1.000000006: 1 branches: sysret ffffffff81000009 entry+0x9 ([k]) => 50c f+0xc (/a)\n"
    b" instruction trace error type 1 time 1.000000007 cpu 0 pid 7 tid 7 ip 0x50c code 7: Overflow\n"
    b"app 7/7 [000] 1.000000008: 1 branches:u: return 510 f+0x10 (/a) => 409 _start+0x9 (/a)\n",
]


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *(number % 2**64 for number in numbers))


def corpus_files(pattern: str) -> Iterator[bytes]:
    for path in sorted(CORPUS.glob(pattern)):
        if ".expected" not in path.name:
            content = path.read_bytes()
            yield gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def exported(kind: str, program: Path, scratch: Path) -> Iterator[bytes]:
    """What our own exporters make of the fixtures and of TEXTS."""
    folder = scratch / "exported"
    if not folder.exists():
        fixtures = [path.read_bytes() for path in sorted((ROOT / "tests" / "fixtures").glob("*.data"))]
        for number, profile in enumerate([*fixtures, TEXTS[0], *TEXTS[-2:]]):
            (folder / str(number)).mkdir(parents=True)
            (scratch / "profile").write_bytes(profile)
            subprocess.run([program, "--export", scratch / "profile", folder / str(number)], check=True)
    for path in sorted(folder.glob(f"*/{kind}*")):
        yield gzip.decompress(path.read_bytes()) if kind == "pprof" else path.read_bytes()


def few_records(data: bytes, order: str) -> bytes:
    """The first few of each type among a perf.data file's records."""
    kept, at = b"", 0
    seen: Counter[int] = Counter()
    while at + 16 <= len(data):
        kind, _, size, more = struct.unpack_from(order + "IHHI", data, at)
        if size < 8:
            break
        size += more if kind in (66, 71) and size <= 48 else 0  # These have a payload behind them.
        seen[kind] += 1
        if seen[kind] <= {9: 4, 80: 30}.get(kind, 3) and len(kept) + size < 14000:
            kept += data[at:at + size]
        at += size
    return kept


def small_perf_data(file: bytes) -> bytes:
    order = ">" if file.startswith(b"2ELIFREP") else "<"
    header_size, _, _, _, start, size = struct.unpack_from(order + "6Q", file, 8)
    if header_size == 16:
        return file[:16] + few_records(file[16:], order)
    records = few_records(file[start:start + size], order)
    count = int.from_bytes(file[72:104], "little").bit_count() if header_size >= 104 else 0
    table = features = b""
    for offset, length in struct.iter_unpack(order + "2Q", file[start + size:start + size + 16 * count]):
        content = file[offset:offset + min(length, 1500)]
        table += struct.pack(order + "2Q", start + len(records) + 16 * count + len(features), len(content))
        features += content
    return file[:48] + struct.pack(order + "Q", len(records)) + file[56:start] + records + table + features


def rare_perf_records() -> Iterator[bytes]:
    """Pipes with what few recordings have: counters, branches, a dump and a deferred chain."""

    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IHH", kind, 2, 8 + len(body)) + body

    task, user, deferred = 7 << 32 | 7, -512, -640
    chain = words(3, user, 0x1010, 0x1020)
    for fields, read_format, rest in [
        (0x30, 0xc, words(2, 5, 1, 9, 2) + chain),
        (0x20, 0, words(4, -128, -0x7f000000, deferred, 77)),
        (0x820, 0, chain + words(2, 0x1010, 0x1100, 1, 0x1020, 0x1200, 0)),
        (0x3020, 0, words(0, 2, *[0x1000] * 20, 64, *[0x1010] * 8, 64)),
        (0x3020, 0, words(0, 2, *[0x1000] * 20, 4096) + bytes(4096) + words(64)),
    ]:
        attribute = (struct.pack("<II", 1, 112) + words(0, 1, 0x47 | fields, read_format, 1 << 18, 0, 0, 0)
                     + words(0x802, 0xff0fff, 64, 0, 0))
        origin = words(task, 5, 1)
        yield b"".join([
            b"PERFILE2", words(16), record(64, attribute + words(1)), record(64, attribute + words(2)),
            record(3, words(task) + b"app\0\0\0\0\0" + origin),
            record(1, words(task, 0x1000, 0x1000, 0) + b"/bin/ap\0" + origin),
            record(17, words(-0x7f000000, 1 << 32 | 64) + b"bpf_pro\0" + origin),
            record(32769, struct.pack("<I", 28) + b"ffffffff81000000 T on_entry\n"),
            record(9, words(0x1010, task, 6, 1) + rest), record(22, words(77) + chain + words(task, 7, 1)),
            record(68, b""), record(7, words(8 << 32 | 8, task, 8) + origin), record(2, words(1, 3) + origin),
        ])


def jitdump() -> bytes:
    def record(kind: int, body: bytes) -> bytes:
        return struct.pack("<IIQ", kind, 16 + len(body), 5 + kind) + body

    return (struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 7, 1, 0)
            + record(2, words(0x1000, 2, 0x1040, 3) + b"a.js\0" + words(0x1048, 4) + b"\xff\0")
            + record(0, words(7, 0x1000, 0x1000, 16, 1) + b"JS:*f /a.js:1:2\0" + bytes(16))
            + record(1, words(7, 0x2000, 0x1000, 0x2000, 16, 1)))


def perf_data_seeds(program: Path, scratch: Path) -> Iterator[bytes]:
    yield from rare_perf_records()
    yield from map(small_perf_data, exported("perf_data", program, scratch))
    yield from map(small_perf_data, corpus_files("perf-data/*.data"))


def text_seeds(program: Path, scratch: Path) -> Iterator[bytes]:
    yield from TEXTS
    for text in (*exported("text", program, scratch), *corpus_files("perf-script/*"),
                 *corpus_files("folded/*")):
        yield text[:1500]


def pprof_seeds(program: Path, scratch: Path) -> Iterator[bytes]:
    yield words(0, 3, 0, 100, 0, 2, 2, 0x1010, 0x1020, 0, 1, 0) + b"1000-2000 r-xp 0 08:01 5 /bin/app\n"
    yield from exported("pprof", program, scratch)
    yield from (profile[:6000] for profile in corpus_files("pprof/*"))


def jitdump_seeds(_program: Path, _scratch: Path) -> Iterator[bytes]:
    yield jitdump()
    yield (b"1000 20 JS:~get size file:///a.js:3:4\n0x1010 0x20 py::f:/a.py\n2000 8 _ZN1a1fIiEEvT_.cold\n"
           b"3000 8 _RNvMs_NtCs1234_1a1bINtB4_1SpE3new\n")
    yield from (log[:3000] for log in corpus_files("jit/*"))


SEEDS: dict[str, Callable[[Path, Path], Iterator[bytes]]] = {
    "perf_data": perf_data_seeds,
    "text": text_seeds,
    "pprof": pprof_seeds,
    "recording": lambda program, scratch: exported("recording", program, scratch),
    "cfi": lambda _, scratch: fuzz_binaries.cfi_seeds(scratch),
    "jitdump": jitdump_seeds,
    "go": lambda _, scratch: fuzz_binaries.go_seeds(scratch),
    "elf": lambda _, scratch: fuzz_binaries.elf_seeds(scratch),
    "v8": lambda _program, _scratch: fuzz_v8.seeds(),
}


def write(name: str, program: Path, scratch: Path) -> Path:
    """Gives the folder of one target's seeds."""
    folder = scratch / "seeds" / name
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name](program, scratch)):
        for choice in CHOICES[name]:
            (folder / f"{number}-{choice}").write_bytes(bytes([choice]) + seed)
    return folder
