"""Reading perf script text, folded stacks and pprof profiles."""

import gzip
import random
import re
import shutil
from collections import Counter

import pytest
from bombs import field, pprof_start
from harness import CORPUS, folded, info, needs_corpus, needs_root, parse_folded, rootward, run
from texts import exported, report, sample, saved

FRAMES = "\t            1197 leaf+0x17 (/bin/app)\n\t            10b0 _start+0x20 (/bin/app)\n\n"
SCRIPT = sample("_start;main;größe") + sample("_start;main", time=2) * 2
FOLDED = "app;_start;main 2\napp;_start;main;größe 1\n"


@pytest.mark.parametrize("header, comm, tid, event, value", [
    ("V8 Worker 1  4321 [003]    12.500000:     250000 cycles:ppp: ", "V8 Worker 1", 4321, "cycles:ppp",
     250000),
    ("V8 Worker 1  4321 cycles: ", "V8 Worker 1", 4321, "cycles", 1),
    ("V8 Worker 1  4321     250000 cycles: ", "V8 Worker 1", 4321, "cycles", 250000),
    ("X  4321    12.500000: cpu/event=0x3c,umask=1/u: ", "X", 4321, "cpu/event=0x3c,umask=1/u", 1),
    ("1234  4320/4321     12.500000: cycles: ", "1234", 4321, "cycles", 1),
    ("sshd: root  4321 cycles: ", "sshd: root", 4321, "cycles", 1),
    ("cc1  4321 [000] U      2024-01-02 03:04:05.000006    12.500000:          7 cycles: ", "cc1", 4321,
     "cycles", 7),
    (":-1    -1/-1    [000]    12.500000: cycles: ", ":-1", -1, "cycles", 1),
    ("a b  4321 [001]    12.500000: sched:sched_switch: prev_comm=a b 1.5: x", "a b", 4321,
     "sched:sched_switch", 1),
    (" 4320/4321     12.500000:          7 cycles:u: ", ":4321", 4321, "cycles:u", 7),
    ("app cycles: ", "app", -1, "cycles", 1),
    ("app ", "app", -1, "samples", 1),
])
def test_header_fields(header, comm, tid, event, value):
    answer = report(saved(f"{header}\n{FRAMES}" * 2), "--sort", "thread", "--weight", "value")
    assert (answer["event"], answer["whole"]) == (event, 2)
    assert [(row["comm"], row["tid"], row["self"]) for row in answer["groups"]] == [(comm, tid, 2 * value)]


@pytest.mark.parametrize("text, name, module", [
    ("f(int, void (*)(int)) const+0x1 (/my apps/a (1))", "f(int, void (*)(int)) const", "/my apps/a (1)"),
    ("(anonymous namespace)::f+0x1 (/a (deleted))", "(anonymous namespace)::f", "/a (deleted)"),
    ("f+0x1 (/smile :)/a)", "f", "/smile :)/a"),
    ("Ptr::operator->() (/a)", "Ptr::operator->()", "/a"),
    ("<[u8; 4] as Fn(u8) -> u8>::call+0x1 (/a)", "<[u8; 4] as Fn(u8) -> u8>::call", "/a"),
    ("_ZN2ns4workEi+0x1 (/a)", "ns::work", "/a"),
    ("work.cold+0x1 (/a)", "work", "/a"),
    ("memcpy@@GLIBC_2.14+0x1 (/a)", "memcpy", "/a"),
    ("memcpy@plt+0x1 (/a)", "memcpy@plt", "/a"),
    ("[unknown] (/lib/libz.so)", "[libz.so]", "/lib/libz.so"),
    ("[unknown] ([unknown])", "[unknown]", ""),
    ("f(int)", "f(int)", ""),
    ("(/lib/libz.so)", "libz.so+0xabc", "/lib/libz.so"),
])
def test_frame_names(text, name, module):
    [function] = report(saved(f"app 1 1.0: cycles:\n\t  abc {text}\n\n"))["functions"]
    assert (function["name"], function["module"]) == (name, module)


def test_inlined_frames_are_marked_and_count_as_one():
    path = saved("app 1 1.0: cycles:\n\tffffffff81000000 sys ([kernel.kallsyms])\n"
                 "\t30 LA;::f->LB;::g (/tmp/perf-1.map)\n"
                 "\t20 inner (inlined)\n\t20 outer (/a)\n\t10 alias (inlined)\n\t8 _start (/a)\n")
    assert exported(path, "--annotate") == [
        "app;_start;alias;outer;inner_[i];LA:::f_[j];LB:::g_[i];sys_[k] 1"]
    assert exported(path, "--no-inline") == ["app;_start;alias;outer;LA:::f;sys 1"]
    assert info(path)["max_depth"] == 5


def test_how_text_stacks_end():
    facts = info(saved(sample("_start;a") + sample("a;b") + sample(";".join(["a"] * 127)) +
                       sample(";".join(["clone3"] + ["a"] * 126)) +
                       sample("ret_from_fork@[kernel.kallsyms]")))
    assert (facts["whole"], facts["unverified"], facts["kernel_only"]) == (2, 1, 1)
    assert facts["truncated"] == {"max-stack": 1}


def test_messages_among_samples_split_no_stack():
    path = saved("Warning:\nProcessed 9 events and lost 1 chunks!\n\n" +
                 "app 1 1.0: PERF_RECORD_LOST lost 7\n" +
                 " instruction trace error type 1 time 1.5 cpu 0 pid 1 tid 1 ip 0 code 8: Lost trace data\n" +
                 sample("_start;main;leaf").replace("(/bin/app)\n", "(/bin/app)\naddr2line: DWARF error\n",
                                                    1) +
                 sample("_start;main;leaf"))
    assert exported(path) == ["app;_start;main;leaf 2"]
    facts = info(path)
    assert (facts["lost"], facts["counters"]) == (7, {"decode_errors": 1, "skipped_lines": 3})


def test_text_cut_inside_a_stack_is_marked():
    done = rootward("export", saved(SCRIPT[:-12]), "--format", "folded")
    assert "app;[truncated: source];main 1" in done.stdout and "cut off" in done.stderr
    assert exported(saved(SCRIPT.rstrip())) == FOLDED.splitlines()


@pytest.mark.parametrize("text", [SCRIPT, FOLDED], ids=["script", "folded"])
@pytest.mark.parametrize("encode", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
    lambda text: gzip.compress(text.encode("utf-16-be")),
    lambda text: gzip.compress(text[:20].encode()) + gzip.compress(text[20:].encode()),
], ids=["bom-crlf", "utf16", "gzip-utf16be", "two-gzips"])
def test_encodings_through_a_pipe(text, encode):
    assert rootward("export", "-", "--format", "folded", input=encode(text),
                    text=False).stdout.decode() == FOLDED


def test_cut_gzip_yields_its_start():
    whole = gzip.compress("".join(f"main;f{i} 1\n" for i in range(20000)).encode())
    facts = info(saved(whole[:len(whole) // 2]))
    assert 5000 < facts["samples"] < 15000 and any("cut off" in note for note in facts["notes"])


@pytest.mark.parametrize("text, expected", [
    ("a;b 1.5\na;b 0.25\n\n# comment\na c;d 3", ["a;b 1.75", "a c;d 3"]),
    ("A.f:12;B.g:0 [30]\nA.f:13;B.g:4 [10]\n", ["A.f;B.g 40"]),
    ("a;b 1 2\na;c 3 4\n", ["a;b 2", "a;c 4"]),
    ("a;Worker 1 2\na;c 4\n", ["a;Worker 1 2", "a;c 4"]),
    ("app;[truncated: budget];f_[j];g_[i];h_[k] 2\n", ["app;[truncated: budget];f_[j];g_[i];h_[k] 2"]),
    ("main 3\n", ["main 3"]),
])
def test_folded_dialects(text, expected):
    assert exported(saved(text), "--annotate") == expected


def test_one_folded_line_of_a_megabyte():
    line = ";".join(f"a_long_name_of_function_number_{i}" for i in range(30000)) + " 5"
    assert exported(saved(line + "\n")) == [line]


@pytest.mark.parametrize("content, what", [
    (b"", "is empty"),
    (b"\x7fELF\2\1\1" + bytes(64), "ELF"),
    (b'{"traceEvents": []}\n', "JSON"),
    (b"7f00 20 LazyCompile:f\n", "perf map"),
    (b"Dear reader,\nthis is a letter.\n", "text that starts with 'Dear reader,'"),
    (b"[   12.345678] usb 1-1: new device\n[   12.400000] usb 1-1: gone\n", "text that starts"),
    (b"#include <a.h>\nint main() {\n\tadd (1);\n\treturn 0;\n}\n", "text that starts"),
    (b"a;b 1\ra;c 2\r", "end in CR alone"),
    (random.Random(1).randbytes(4096), "binary data"),
], ids=range(9))
def test_other_files_are_refused_by_name(content, what):
    assert what in rootward("info", saved(content), status=1).stderr


def test_text_without_samples_says_why():
    done = rootward("report", saved("# ========\n# captured on: today\n# ========\n#\n"))
    assert "has no samples" in done.stderr


@needs_root
@pytest.mark.parametrize("options", [["-g"], ["--call-graph", "dwarf,4096"], []], ids=["fp", "dwarf", "flat"])
def test_any_choice_of_fields_gives_the_same_stacks(compiled, options):
    shutil.copy(compiled("inlined_loop.c", "-g", "-fno-omit-frame-pointer", "-static"), "my app")
    run("perf", "record", "-o", "perf.data", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", 200,
        "--sample-cpu", "-d", "--intr-regs=ax", *options, "./my app")

    def stacks(fields):
        path = saved(run("perf", "script", "-i", "perf.data", "-F", ",".join(["ip", "sym", *fields])).stdout)
        assert not info(path)["counters"], fields
        has_comm = "comm" in fields or "tid" in fields or "pid" in fields
        return Counter(stack[has_comm:] for stack, n in folded(path).items() for _ in range(int(n)))

    expected = stacks(["comm", "tid", "time", "event"])
    assert expected.total() == run("perf", "script", "-i", "perf.data", "-G", "-F", "time").stdout.count("\n")
    assert ("outer", "middle", "inner") in {stack[-3:] for stack in expected} or "dwarf,4096" not in options
    # Code without a symbol, as in the vDSO, takes its module's name where the text has one.
    with_modules = stacks(["comm", "tid", "time", "event", "dso"])
    unnamed = {"[vdso]": "[unknown]", "[my app]": "[unknown]"}
    assert expected == Counter(tuple(unnamed.get(name, name) for name in stack)
                               for stack in with_modules.elements())
    fields = "comm pid tid cpu time period event dso symoff srcline addr misc iregs".split()
    choose = random.Random(len(options))
    for chosen in [[], fields] + [[field for field in fields if choose.random() < 0.5] for _ in range(6)]:
        assert stacks(chosen) == (with_modules if "dso" in chosen else expected), chosen


def weight_by_depth(stacks):
    depths = Counter()
    for stack, weight in stacks.items():
        depths[sum(not frame.startswith("[truncated") for frame in stack)] += weight
    return depths


@needs_corpus
def test_corpus_text_agrees_with_its_expected_stacks():
    keeps_last_sample = ("iperf", "numa", "vertx")
    expectations = sorted(CORPUS.glob("perf-script/*.expected-*.folded"))
    assert expectations
    for expected in expectations:
        name = expected.name.split(".expected")[0]
        [source] = expected.parent.glob(f"{name}.txt*")
        ours = weight_by_depth(folded(source, "--weight", "value"))
        theirs = weight_by_depth(parse_folded(expected.read_text()))
        if "single-line" in name:  # The expected file adds up two events.
            ours += weight_by_depth(folded(source, "--event", "cycles"))
        assert not theirs - ours, name
        assert sum((ours - theirs).values()) == any(part in name for part in keeps_last_sample), name


@needs_corpus
def test_corpus_pprof_agrees_with_its_expected_stacks():
    expectations = sorted(CORPUS.glob("pprof/*.expected.txt"))
    assert expectations
    for expected in expectations:
        name = expected.name.removesuffix(".expected.txt")
        source = expected.with_name(name if "." in name else name + ".pprof")
        theirs = Counter()
        for value, locations in re.findall(r"^ +\d+ +(\d+): ([\d ]+)$", expected.read_text(), re.MULTILINE):
            theirs[len(locations.split())] += int(value)
        assert weight_by_depth(folded(source, "--weight", "value", "--no-inline")) == +theirs, name


def test_pprof_keeps_its_start_and_our_comments():
    start = pprof_start(b"rootward:label.zone=a=b", b"rootward:lost=7", b"rootward:format=other", b"x=y")
    facts = info(saved(start + field(2, field(2, 1)) + field(9, 86401 * 10**9) + field(13, b"\3\4\5\6")))
    assert (facts["labels"], facts["lost"]) == ({"zone": "a=b"}, 7)
    assert facts["properties"]["started"] == "1970-01-02T00:00:01Z"
    assert facts["properties"]["format"] == "pprof"


@pytest.mark.parametrize("before", [" ", "\x1b[31m"])
def test_a_decoder_error_is_a_gap_even_in_colour(before):
    branch = "app 7/7 [000] 1.00000000{}: 1 branches:u: {}\n".format
    text = (branch(1, "tr strt 0 [unknown] ([unknown]) => 400 _start+0x0 (/a)")
            + before + "instruction trace error type 1 time 1.000000002 pid 7 tid 7 code 7: Overflow\n"
            + branch(3, "call 504 f+0x4 (/a) => 600 g+0x0 (/a)"))
    assert info(saved(text))["counters"] == {"trace_gaps": 1}


@pytest.mark.parametrize("comm", ["w: 1.5: z", "1.5: z", "w 7 1.5:", "1.000000: 1 x:", "w 1 x:", "# 1",
                                  "trace error", "PERF_RECORD_X", "a long name 2.5: of Android's"])
def test_a_thread_may_be_named_like_other_parts_of_the_text(comm):
    path = saved(sample("main;work", comm=comm, time=100) * 2)
    assert exported(path) == [f"{comm};main;work 2"]
    facts = info(path, "--tid", 10)
    assert ([event["name"] for event in facts["events"]], facts["start_ns"]) == (["cpu-clock"], 100 * 10**9)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_wide_text_keeps_every_character_to_the_last(encoding):
    assert exported(saved("main;größe_𝛑 1\nmain;日本 23".encode(encoding))) == ["main;größe_𝛑 1", "main;日本 23"]


def test_fields_that_are_not_read_are_named_once():
    text = sample("main", event="sched:sched_switch").replace(": \n", ": prev_pid=1 next_pid=2\n")
    assert info(saved(text * 3))["notes"] == ["Not read from the text: the fields of tracepoints."]
