"""Reading what perf, simpleperf and hiperf wrote, and writing what perf reads."""

import csv
import gzip
import os
import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import CORPUS, ROOTWARD, folded, info, needs_corpus, parse_folded, rootward, run, weight

FRAME_POINTERS = ("-fno-omit-frame-pointer", "-g")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)


def perf_record(options, *command, path="perf.data"):
    # Looking for BPF programs costs perf a second, and a large ring keeps a busy machine from losing samples.
    event = [] if "-e " in options else ["-e", "cpu-clock"]
    words = ["perf", "record", "-q", "--no-bpf-event", "-m", "16M", "-o", path, *event, *options.split()]
    done = run(*words, "--", *command, status=None, text=False)
    if done.returncode != 0:
        pytest.skip(f"perf cannot record here: {done.stderr}")
    if path == "-":
        Path("perf.data").write_bytes(done.stdout)
    return Path("perf.data" if path == "-" else path)


def script_stacks(path, *options, **settings):
    """What perf script shows, as folded stacks with weights in samples."""
    text = run("perf", "script", "-i", path, "--no-inline", "--max-stack", 9000, "-F", "comm,ip,sym",
               *options, **settings).stdout
    stacks = Counter()
    for sample in filter(str.strip, text.split("\n\n")):
        comm, *frames = sample.strip().split("\n")
        stacks[(comm.strip(), *(frame.split(maxsplit=1)[1] for frame in reversed(frames)))] += 1
    return stacks


def from_main(stacks):
    """The weights of the program's own part of each stack."""
    parts = Counter()
    for stack, value in stacks.items():
        parts[tuple(name for name in stack[1:] if name in ("main", "descend", "spin"))] += value
    return parts


def expected(depth):
    return ("main", *["descend"] * depth, "spin")


def assert_spins_at(stacks, depth):
    spinning = {stack: value for stack, value in from_main(stacks).items() if "spin" in stack}
    assert list(spinning) == [expected(depth)]
    assert weight(spinning) >= 10


@pytest.mark.parametrize("options, path", [
    ("", "perf.data"), ("", "-"), ("-z", "perf.data"), ("--threads", "folder"), ("--threads -z", "folder"),
    ("--buildid-mmap -d -W --phys-data --sample-cpu -I --user-regs=ax --data-page-size", "perf.data")])
def test_chains_agree_with_perf_script(compiled, options, path):
    data = perf_record(f"-F 2000 -g {options}", compiled("descend.c", *FRAME_POINTERS), 50, 80,
                       path=path)
    ours, theirs = folded(data, "--no-inline"), script_stacks(data)
    assert from_main(ours) == from_main(theirs)
    assert info(data)["samples"] == weight(theirs)
    assert weight(ours, lambda stack: stack[-52:] == expected(50) and "[truncated" not in stack[1]) >= 10


def test_kernel_frames_agree_with_perf_script():
    data = perf_record("-F 4000 -g", *"dd if=/dev/urandom of=/dev/null bs=1M count=20".split())

    def kernel_depths(stacks, is_kernel):
        depths = Counter()
        for stack, value in stacks.items():
            names = [name.removesuffix("_[k]") for name in stack if is_kernel(name)]
            if "vfs_read" in names:
                depths[tuple(names[:names.index("vfs_read")][-2:])] += value
        return depths

    theirs = kernel_depths(script_stacks(data), lambda name: True)
    if not theirs:
        pytest.skip("the kernel's frames are hidden from this user")
    assert kernel_depths(folded(data, "--annotate"), lambda name: name.endswith("_[k]")) == theirs


def test_every_form_can_come_through_a_pipe_and_gzipped(compiled):
    for path in ("perf.data", "-"):
        data = perf_record("-F 999 --call-graph dwarf", compiled("descend.c"), 10, 50, path=path)
        stacks = folded(data)
        assert_spins_at(stacks, 10)
        for content in (data.read_bytes(), gzip.compress(data.read_bytes(), 1)):
            piped = rootward("export", "-", "--format", "folded", input=content, text=False)
            assert parse_folded(piped.stdout.decode()) == stacks


@pytest.mark.parametrize("options", ["", "-z"])
def test_stack_dumps_are_unwound_to_the_root(compiled, options):
    data = perf_record(f"-F 999 --call-graph dwarf,32768 {options}", compiled("descend.c"), 100, 80)
    stacks = folded(data, "--no-inline")
    assert_spins_at(stacks, 100)
    assert all(stack[1] == "_start" for stack in stacks if stack[-1] == "spin")
    assert from_main(script_stacks(data))[expected(100)] >= weight(stacks, lambda stack: stack[-1] == "spin")


def test_a_cut_dump_is_marked(compiled):
    data = perf_record("-F 999 --call-graph dwarf,4096", compiled("descend.c"), 100, 50)
    assert {stack[1] for stack in folded(data) if "spin" in stack} == {"[truncated: dump-end]"}


def test_cut_dumps_are_joined_from_shallower_samples(compiled):
    data = perf_record("-F 2000 --call-graph dwarf,4096", compiled("descend.c"), 24, 1000, "everywhere")
    whole = [stack for stack in folded(data) if stack[1] == "_start" and stack[-1] == "spin"]
    depths = [stack[1:].count("descend") for stack in whole]
    assert [stack[stack.index("main"):] for stack in whole] == [expected(depth) for depth in depths]
    assert max(depths) == 24
    assert info(data)["joined"] > 10


@pytest.mark.parametrize("options, limit", [("-g", 127), ("--call-graph fp,40", 40)])
def test_a_chain_that_filled_the_limit_is_marked(compiled, options, limit):
    if int(Path("/proc/sys/kernel/perf_event_max_stack").read_text()) != 127:
        pytest.skip("the kernel's limit is not the default")
    data = perf_record(f"-F 999 {options}", compiled("descend.c", *FRAME_POINTERS), 300, 50)
    spinning = [stack for stack in folded(data, "--no-inline") if stack[-1] == "spin"]
    assert {(stack[1], len(stack) - 2) for stack in spinning} == {("[truncated: max-stack]", limit)}


def test_samples_without_a_call_graph_say_so(compiled):
    data = perf_record("-F 999", compiled("descend.c"), 3, 50)
    assert folded(data)[("descend", "[truncated: no-call-graph]", "spin")] >= 10


def test_several_events_and_a_sampled_group(compiled):
    program = compiled("descend.c")
    data = perf_record("-e page-faults/period=1/ -e {cpu-clock,task-clock}:S -F 999", program, 1000, 50)
    periods = Counter()
    for line in run("perf", "script", "-i", data, "-F", "event,period").stdout.splitlines():
        period, event = line.split()
        periods[event.removesuffix(":")] += int(period)
    assert len(periods) == 3
    for event, total in periods.items():
        assert weight(folded(data, "--event", event, "--weight", "value")) == total
    statistics = run("perf", "report", "-i", data, "--stats").stdout
    assert info(data)["samples"] == int(re.search(r"SAMPLE events: +(\d+)", statistics)[1])


def test_binaries_are_found_by_build_id_and_never_mistaken(compiled, tmp_path):
    program = Path(shutil.copy(compiled("descend.c"), tmp_path / "descend"))
    data = perf_record("-F 999 --call-graph dwarf", program, 10, 50)
    kept = tmp_path / "root" / program.relative_to("/")
    kept.parent.mkdir(parents=True)
    program.rename(kept)
    shutil.copy(compiled("descend.c", *FRAME_POINTERS), program)
    os.utime(data, (0, 0))
    assert_spins_at(folded(data), 10)

    shutil.rmtree(tmp_path / ".debug")
    assert not any("spin" in stack or "descend" in stack[1:] for stack in folded(data))
    assert info(data)["truncated"]["no-binary"] >= 10
    assert_spins_at(folded(data, "--symfs", tmp_path / "root"), 10)


def test_a_binary_replaced_while_perf_records_is_not_used(compiled, tmp_path):
    shutil.copy(compiled("descend.c"), "descend")
    shutil.copy(compiled("descend.c", "-Dspin=never_ran"), "next")
    data = perf_record("-F 999", "sh", "-c", "./descend 3 50; mv next descend")
    assert "never_ran" in run("perf", "script", "-i", data).stdout
    done = rootward("export", data, "--format", "folded")
    assert "never_ran" not in done.stdout
    assert "was replaced while perf recorded" in done.stderr


def test_a_killed_perfs_file_is_recovered(compiled):
    program = compiled("descend.c", *FRAME_POINTERS)
    script = f"while [ $(stat -c %s perf.data) -lt 20000 ]; do {program} 5 50; done; kill -9 $PPID"
    run(*"perf record -q --no-bpf-event --no-buffering -e cpu-clock -F 2000 -g -o perf.data".split(),
        "--", "sh", "-c", script, status=None)
    if not Path("perf.data").exists():
        pytest.skip("perf cannot record here")
    assert struct.unpack_from("=Q", Path("perf.data").read_bytes(), 48) == (0,)
    done = rootward("export", "perf.data", "--format", "folded")
    assert from_main(parse_folded(done.stdout))[expected(5)] >= 10
    assert "unfinished" in done.stderr


def test_a_file_without_samples_says_why():
    run("perf", "stat", "record", "-e", "task-clock", "-o", "perf.data", "true")
    assert "perf stat record" in rootward("report", "perf.data", status=None).stderr
    assert "not one that perf record made" in rootward("report", ".", status=1).stderr


def corpus_files():
    if not CORPUS.is_dir():
        return []
    with open(CORPUS / "MANIFEST.tsv") as manifest:
        rows = csv.DictReader(manifest, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row for row in rows if row["file"].startswith("perf-data/") and row["file"].endswith(".data")]


@needs_corpus
def test_the_corpus_gives_the_manifests_sample_counts():
    for row in corpus_files():
        facts = info(CORPUS / row["file"])
        assert facts["samples"] == int(row["raw_samples"]), row["file"]
        assert facts["max_depth"] >= int(row["raw_max_callchain"]) - 1, row["file"]
        # A branch trace has gaps where its binaries are missing, as the corpus's are.
        gaps = {"trace_gaps"} if "intel_pt" in row["file"] else set()
        assert set(facts["counters"]) <= {"throttled", "unsupported_dumps", *gaps}, row["file"]


@needs_corpus
def test_samples_inside_the_first_exec_are_kernel_only():
    facts = info(CORPUS / "perf-data" / "perfparser-vector-gcc-dwarf-zstd.data")
    assert (facts["kernel_only"], facts["truncated"]) == (9, {"no-binary": 25})


@needs_corpus
def test_oversized_chains_are_skipped_and_counted():
    assert info(CORPUS / "oversized" / "depth8000.data")["max_depth"] >= 8003
    facts = info(CORPUS / "oversized" / "depth9000.data")
    assert (facts["samples"], facts["truncated"]["corrupt-chain"]) == (7, 6)
    assert facts["counters"] == {"corrupt_chains": 6}


@needs_corpus
def test_simpleperfs_own_symbols_give_its_reports_names():
    """In a thread without Java, whose interpreter simpleperf hides, and for names with no return type."""
    path = CORPUS / "perf-data" / "simpleperf-display-bitmaps.data"
    report = path.with_suffix(".expected.perf-script.txt").read_text()
    theirs = Counter(re.findall(r"(?m)^RenderThread\t.*\n\s+\w+ ([\w:~]+)(?:\([^<\n]*)? \(", report))
    ours = Counter()
    for stack, value in folded(path).items():
        if stack[0] == "RenderThread":
            ours[stack[-1]] += value
    assert len(theirs) > 30
    assert {name: ours[name] for name in theirs} == theirs


@needs_corpus
@pytest.mark.parametrize("file, event, name", [
    ("hiperf-armv7-callchains", "hw-cpu-cycles", "finish_task_switch"),
    ("hiperf-armv7-callchains", "hw-cpu-cycles", ";memcpy"),
    ("simpleperf-lbr32", "cpu-cycles", ";main"),
    ("simpleperf-jit-symbol", "cpu-cycles", "java.lang.Thread.sleep_[j]"),
    ("simpleperf-offcpu", "sched:sched_switch", "SleepFunction"),
    ("perfparser-probe-stream", "probe_untitled1:main", ""),
    ("quipper-piped.powerpc", "cycles", "")])
def test_dialects_name_their_events_and_frames(file, event, name):
    stacks = folded(CORPUS / "perf-data" / f"{file}.data", "--annotate", "--event", event)
    assert any(name in ";".join(stack) for stack in stacks)


def test_perf_reads_an_export_with_names(compiled):
    data = perf_record("-F 999 --call-graph dwarf,65528", compiled("descend.c", "-g"), 200, 50)
    rootward("export", data, "--format", "perf", "-o", "out.data")
    ours = folded(data, "--no-inline")
    assert from_main(script_stacks("out.data")) == from_main(ours)
    assert folded("out.data", "--weight", "value") == folded(data, "--weight", "value")
    report = run("perf", "report", "-i", "out.data", "--stdio", "--no-children", "-g", "none", "-n")
    assert "kptr_restrict" not in report.stdout + report.stderr
    count = int(re.search(r"(\d+) +descend +descend +\[\.\] spin", report.stdout)[1])
    assert count == weight(ours, lambda stack: stack[-1] == "spin")

    with subprocess.Popen([ROOTWARD, "export", data, "--format", "perf"], stdout=subprocess.PIPE) as export:
        assert from_main(script_stacks("-", stdin=export.stdout)) == from_main(ours)


def test_an_export_names_frames_that_have_no_binary():
    Path("in.folded").write_text("app;_start;main;App.run();parse 3\napp;[truncated: dump-end];lex 2\n")
    rootward("export", "in.folded", "--format", "perf", "-o", "out.data")
    theirs = Counter({stack[1:]: value for stack, value in script_stacks("out.data").items()})
    assert {stack[-2:]: value for stack, value in theirs.items()} == {
        ("App.run()", "parse"): 3, ("[truncated: dump-end]", "lex"): 2}
    assert info("out.data")["truncated"] == {"dump-end": 2}


def test_an_export_says_how_many_stacks_it_cut():
    deep = ";".join(f"f{level % 7}" for level in range(9000))
    Path("in.folded").write_text(f"{deep};leaf 2\nshallow 5\n")
    assert "2 stacks were cut" in rootward("export", "in.folded", "--format", "perf", "-o", "out.data").stderr
    (stack,) = (stack for stack in script_stacks("out.data") if stack[-1] == "leaf")
    assert stack[1] == "[truncated: max-stack]" and 8000 < len(stack) < 8200
    assert info("out.data")["truncated"] == {"max-stack": 2}
