"""Profiles that pass a limit are refused within a cap on memory, and large honest ones are read."""

import json
import os
import struct
from pathlib import Path

import pytest
from bombs import (BEFORE_STACKS, DEFINITIONS, FACTS, GIB, MIB, PERF_PIPE, RECORDING, SAMPLES, SIZES, capped,
                   chunk, chunk_header, compressed_records, field, gzipped, leb, packed_by,
                   perf_file_start, perf_record, pprof_start, zstd)
from texts import saved

# A cap on the address space does not go with ASan.
pytestmark = pytest.mark.slow

MEMORY = "the memory that it needs passes the limit of 256 MiB plus 100 times the input's size"
HEADER = b"app 1/1 [000] 1.000000: 1 cpu-clock:\n"
FRAME = b"\t10 f (/a)\n"


def facts_of(content, **options):
    return json.loads(capped("info", saved(content), "--json", **options).stdout)


def deep_lines(count):
    """Folded stacks a million frames deep that share nothing."""
    deep = gzipped(b"f;" * 1_000_000 + b"g 1\n")
    return b"".join(gzipped(b"root%d;" % number) + deep for number in range(count))


def long_frames():
    rest = gzipped(b"x" * (4 * MIB) + b" (/a)\n\n")
    return gzipped(HEADER + FRAME + b"\n") + b"".join(
        gzipped(HEADER + b"\t%x " % address) + rest for address in range(300))


def pprof_sample(body):
    return field(2, body + field(2, 1))


def wide_frame():
    """Its nodes are few, but each stands for 4,000 of a report's."""
    names = leb(1, 1, 1) + b"f" + leb(0, 1, 2, 0, 0, 2, *([0, 0, 4000] + [0] * 12000) * 2, 0, 0)
    return RECORDING + chunk(DEFINITIONS, names + leb(MIB), (b"\1", 2 * MIB))


def definitions(*parts):
    return RECORDING + chunk(DEFINITIONS, *parts)


# Each limit, and inputs that pass it.
BOMBS = {
    "line 2 passes the limit of 256 MiB": {
        "folded line": lambda: gzipped(b"a;b 1\n", (b"a;" * MIB, 1000)),
    },
    "line 7 passes the limit of 16 MiB": {
        "script line": lambda: gzipped((HEADER + FRAME + b"\n") * 2, (b"a" * MIB, 2000)),
    },
    "a frame's name passes the limit of 16 MiB": {
        "folded name": lambda: gzipped(b"a;b 1\na;", (b"b" * MIB, 100), b" 1\n"),
    },
    "a stack passes the limit of 4,000,000 frames": {
        "folded stack": lambda: gzipped(b"a;b 1\n", (b"a;" * MIB, 5), b"b 1\n"),
        "script stack": lambda: gzipped(HEADER, (FRAME * 100_000, 1000)),
        "pprof stack": lambda: gzipped(pprof_start() + pprof_sample(field(1, b"\1" * (50 * MIB)))),
    },
    "a frame passes the limit of 4,096 inlined functions": {
        "folded inlining": lambda: gzipped(b"a;b 1\na;", (b"b_[i];" * MIB, 2), b"c 1\n"),
        "script inlining": lambda: HEADER + b"\t10 " + b"A::f->" * MIB + b"A::f (/tmp/perf-1.map)\n\n",
        "pprof inlining": lambda: gzipped(
            pprof_start(b"f" * MIB) + field(5, field(1, 1) + field(2, 3)) + pprof_sample(field(1, 1))
            + field(4, field(1, 1) + field(4, field(1, 1)) * MIB)),
    },
    "the number of its sample types passes the limit of 1,024": {
        "pprof types": lambda: gzipped(pprof_start(), (field(1, b"") * MIB, 20)),
    },
    "a chunk passes the limit of 1 GiB": {
        "3 GiB chunk": lambda: definitions((b"\1", 3 * GIB)),
    },
    "its decompressed size passes the limit of 256 MiB plus 10,000 times the input's size": {
        "many chunks": lambda: RECORDING + chunk(9, (b"\0", 64 * MIB)) * 1000,
        "chunks in gzip": lambda: gzipped(RECORDING, (chunk(9, (b"\0", MIB)) * 10000, 100)),
        "perf zstd in gzip": lambda: gzipped(PERF_PIPE, (compressed_records(
            packed_by("zstd", perf_record(9, bytes(60000)) * 100)) * 100, 1000)),
    },
    MEMORY: {
        "folded stacks": lambda: deep_lines(200),
        "script frames": long_frames,
        "pprof size": lambda: gzipped(pprof_start(), (field(6, b"s" * 100) * 10000, 2000)),
        "pprof strings": lambda: gzipped(pprof_start(), (field(6, b"") * MIB, 40)),
        "legacy pprof stacks": lambda: gzipped(struct.pack("<5I", 0, 3, 0, 1, 0),
                                               (struct.pack("<2I", 1, 0) * MIB, 10)),
        "1 GiB chunk": lambda: definitions((b"\1", GIB)),
        "gzipped chunk": lambda: gzipped(RECORDING + chunk_header(9, GIB, GIB), (bytes(MIB), 1100)),
        "recorded nodes": lambda: definitions(BEFORE_STACKS + leb(40 * MIB), (b"\1", 80 * MIB)),
        "recorded strings": lambda: definitions(leb(1, 99 * MIB), (b"\0", 100 * MIB)),
        "recorded lines": lambda: definitions(leb(1, 0, 0, 1, 0, 0, 0, 1, 0, 0, 30 * MIB), (b"\0", 90 * MIB)),
        "recorded inlining": wide_frame,
        "recorded notes": lambda: RECORDING + chunk(FACTS, leb(1, 0, 0, 0, 99 * MIB), (b"\0", 100 * MIB)),
        "perf zstd": lambda: PERF_PIPE + compressed_records(zstd((b"\x10", 8 * GIB))),
        "perf zeros": lambda: gzipped(PERF_PIPE, (bytes(MIB), 2000)),
        "perf tracing data": lambda: gzipped(PERF_PIPE + perf_record(66, struct.pack("<Q", 4 * GIB - 1)),
                                             (bytes(MIB), 2000)),
        "perf hardware trace": lambda: gzipped(PERF_PIPE + perf_record(71, struct.pack("<Q32x", 1 << 60)),
                                               (bytes(MIB), 2000)),
        "perf feature": lambda: gzipped(perf_file_start(40 * MIB), (bytes(MIB), 40)),
    },
}


@pytest.mark.parametrize("limit, make", [pytest.param(limit, make, id=name) for limit, bombs in BOMBS.items()
                                         for name, make in bombs.items()])
def test_a_bomb_is_refused_with_its_limit_and_a_remedy(limit, make):
    cause, remedy = capped("report", saved(make()), status=1).stderr.splitlines()
    assert cause.endswith("input.txt is refused: " + limit)
    assert remedy.endswith(".")


def test_a_bomb_is_refused_from_a_pipe_too():
    done = capped("report", "-", input=deep_lines(200), text=False, status=1)
    assert "standard input is refused: " + MEMORY in done.stderr.decode()


@pytest.mark.parametrize("start, limit", [
    (perf_file_start(1 << 40), "its header passes the limit of 256 MiB"),
    (pprof_start() + field(6, b"s") * 64, "its size passes the limit of 1 GiB for pprof"),
], ids=["perf.data", "pprof"])
def test_a_sparse_file_is_refused_unread(start, limit):
    os.truncate(saved(start), 64 * GIB)
    assert limit in capped("report", "input.txt", status=1).stderr


@pytest.mark.parametrize("pack, what", [
    (lambda content: gzipped(gzipped(content)), "gzip data inside gzip data"),
    (lambda content: gzipped(packed_by("xz", content)), "xz data"),
    (lambda content: packed_by("xz", content), "xz data"),
    (lambda content: zstd(content, (b"\n", 64 * GIB)), "zstd data"),
])
def test_other_and_nested_compression_is_not_undone(pack, what):
    assert "it looks like " + what in capped("report", saved(pack(b"a;b 1\n")), status=1).stderr


@pytest.mark.parametrize("table", range(7))
def test_a_count_of_billions_is_not_believed(table):
    facts = facts_of(RECORDING + chunk(DEFINITIONS, leb(1, *[0] * table, 4_000_000_000, 1, 1)))
    assert facts["samples"] == 0 and "a chunk is malformed" in facts["notes"][0]


def test_billions_of_lost_entries_take_no_memory():
    sample = leb(0, 0, 0, 7, 0, 0, 2, 2_000_000_000)
    facts = facts_of(RECORDING + chunk(SIZES, leb(9, *[4_000_000_000] * 7)) + chunk(SAMPLES, leb(9) + sample))
    assert facts["samples"] == 1 and facts["whole"] == 0 and facts["counters"]["damaged_samples"] == 1


def test_headers_that_each_claim_the_rest_of_the_file():
    count = MIB
    claim = chunk_header(SAMPLES, 12 * count, 12 * count)
    assert facts_of(RECORDING + claim * count)["counters"]["damaged_chunks"] == 1


def test_a_long_name_that_many_pprof_locations_share_is_read_once():
    count = 100_000
    profile = pprof_start(b"f" * (8 * MIB)) + field(3, field(1, 1) + field(5, 3) + field(6, 3))
    profile += field(5, field(1, 1) + field(2, 3) + field(4, 3))
    places = b"".join(field(4, field(1, number) + field(2, 1) + field(4, field(1, 1)))
                      + pprof_sample(field(1, number)) for number in range(1, count + 1))
    assert facts_of(profile + places)["samples"] == count


def test_a_line_of_addresses_and_blanks_is_read_in_one_pass():
    line = HEADER[:-1] + b"               10 (/a)" * 200_000 + b" " * (8 * MIB) + b"\n"
    assert facts_of(HEADER + FRAME + b"\n" + line + b"\n")["samples"] == 2


def test_a_fifo_in_a_perf_directory_is_not_waited_on():
    Path("folder").mkdir()
    saved(perf_file_start(0), "folder/data")
    os.mkfifo("folder/data.0")
    assert "It must be a regular file" in capped("info", "folder", status=1).stderr


def test_running_out_of_memory_is_an_error():
    done = capped("report", saved(deep_lines(15)), memory=200 * MIB, status=1)
    assert "out of memory" in done.stderr


def test_a_trusted_input_may_expand_further():
    content = RECORDING + chunk(9, (b"\0", 300 * MIB)) + chunk(FACTS, leb(1, 7, 0, 0, 0))
    assert "ROOTWARD_TRUST_INPUT=1" in capped("info", saved(content), status=1).stderr
    assert facts_of(content, env={"ROOTWARD_TRUST_INPUT": "1"})["lost"] == 7


@pytest.mark.parametrize("through", ["folded", "script", "pprof", "recording"])
def test_deep_recursion_is_within_the_limits_however_well_it_compresses(through):
    lines = [b"main;caller%d;" % number + b"descend;" * 100_000 + b"leaf 1\n" for number in range(20)]
    saved(gzipped(*lines), "deep")
    if through == "recording":
        capped("merge", "deep", "-o", "converted")
    else:
        capped("export", "deep", "--format", through, "-o", "converted")
    content = Path("converted").read_bytes()
    facts = facts_of(content if through == "pprof" else gzipped(content))
    assert (facts["samples"], facts["max_depth"]) == (20, 100_003)
