"""LBR, BTS and Intel PT: files encoded from single-stepped programs, and real ones from the corpus.

The truth comes from the stack pointer at each step, which no trace has.
"""

import bisect
import json
import re
import shutil
from collections import Counter

import pytest
from harness import BUILD, CORPUS, folded, info, needs_corpus, rootward, run, weight

STEP_TIME, LBR_DEPTH, LBR_PERIOD = 10, 16, 23
LINK_ADDRESS = 0x400000


class Truth:
    """What encode_trace saw: for each step the open calls, and so the functions and their counts."""

    def __init__(self, folder, program):
        self.folder = folder
        self.program = program
        rows = (line.split() for line in (folder / "steps.txt").read_text().splitlines())
        self.steps = [(int(at, 16), int(after, 16), int(sp, 16), kind) for at, after, sp, kind in rows]
        symbols = [line.split() for line in run("nm", "-n", program).stdout.splitlines()]
        self.names = {int(words[0], 16): words[2] for words in symbols
                      if len(words) == 3 and words[1] in "tTWi"}
        self.starts = sorted(self.names)

    def function(self, address):
        return self.names[self.starts[bisect.bisect_right(self.starts, address) - 1]].removesuffix(".cold")

    def walk(self):
        """Gives each step's number and its open calls, as (call, return address, slot, target)."""
        calls = []
        for number, (at, after, sp, kind) in enumerate(self.steps[:-1]):
            while calls and calls[-1][2] < sp:
                calls.pop()
            yield number, calls
            target = self.steps[number + 1][0]
            if kind == "call":
                calls.append((at, after, sp - 8, target))

    def branches(self):
        return [(kind, at, self.steps[number + 1][0])
                for number, (at, _, _, kind) in enumerate(self.steps[:-1]) if kind in ("call", "return")]

    def own_calls(self):
        """How often each path of the program's own functions was entered, by a call, a jump or a signal."""
        paths, stack, previous = Counter(), [], ""
        for at, _, sp, kind in self.steps:
            while stack and stack[-1][1] < sp:
                stack.pop()
            entered = self.names.get(at, "")
            if is_own(entered) and (previous == "call" or stack[-1:] != [(entered, sp)]):
                stack.append((entered, sp))
                paths[tuple(name for name, _ in stack)] += 1
            previous = kind
        return paths


def is_own(name):
    return re.fullmatch(r"t_\w+|main|roomy", name) is not None


def own_calls(stacks):
    paths = Counter()
    for stack, count in stacks.items():
        if is_own(stack[-1]):
            paths[tuple(filter(is_own, stack))] += count
    return paths


def encode(folder, program, *arguments):
    run(BUILD / "tools" / "encode_trace", folder, 1, program, *arguments)


@pytest.fixture(scope="module")
def truth(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    # Otherwise the first exception of a static program sorts all unwind tables, in three million steps.
    unregistered = "-Wl,--eh-frame-hdr,--defsym=__register_frame_info=0,--defsym=__deregister_frame_info=0"
    program = compiled("calls/control_flow.cc", "-static", unregistered)
    encode(folder, program)
    return Truth(folder, program)


def perf_script(path, *arguments):
    return run("perf", "script", "-i", path, "--max-stack", 1024, *arguments).stdout


def chains_of(script):
    """The addresses of each sample in perf script's text, leaf first."""
    return [[int(line.split()[0], 16) for line in block.splitlines()
             if line.startswith("\t") and "[truncated" not in line]
            for block in script.split("\n\n") if block.strip()]


def perfs_chains(path, *arguments):
    """perf shows a chain's addresses as offsets in the file."""
    chains = chains_of(perf_script(path, *arguments, "-F", "ip"))
    return [[LINK_ADDRESS + offset for offset in chain] for chain in chains]


def our_chains(path, *arguments):
    return chains_of(rootward("export", path, "--format", "script", "--no-inline", *arguments).stdout)


@pytest.mark.parametrize("name", ["pt.data", "pt-timeless.data", "bts.data"])
def test_perf_and_we_decode_the_calls_that_were_executed(truth, name):
    path = truth.folder / name
    branches = re.findall(r" (call|return) +(\w+) .* => +(\w+)",
                          perf_script(path, "--itrace=cr", "-F", "+flags"), re.M)
    assert [(kind, int(source, 16), int(target, 16)) for kind, source, target in branches] == truth.branches()
    stacks = folded(path)
    assert own_calls(stacks) == truth.own_calls()
    assert {stack[:2] for stack in stacks} == {("traced", "_start")}


def test_every_call_has_the_callers_that_the_stack_pointer_shows(truth):
    """In the C library too. Tail calls and signals add frames between the callers."""
    ours = folded(truth.folder / "pt.data")
    functions = {name for stack in ours for name in stack}
    aliases = {}
    for words in map(str.split, run("nm", truth.program).stdout.splitlines()):
        if words[-1] in functions:
            aliases[int(words[0], 16)] = words[-1]
    expected = {tuple(aliases[call[3]] for call in calls if call[3] in aliases) for _, calls in truth.walk()}
    assert len(expected) > 200

    def fits(path, stack):
        rest = iter(stack)
        return path[-1] == stack[-1] and all(name in rest for name in path)

    assert [path for path in expected if path and not any(fits(path, stack) for stack in ours)] == []


@pytest.mark.parametrize("name", ["pt-cpus.data", "pt-drained.data", "bts-drained.data"])
@pytest.mark.parametrize("pid", [100, 101])
def test_threads_keep_their_stacks_as_they_move_between_cpus(truth, name, pid):
    assert own_calls(folded(truth.folder / name, "--pid", pid)) == truth.own_calls()


def test_perfs_text_of_a_trace_on_two_cpus_gives_the_same_calls(truth, tmp_path):
    text = tmp_path / "branches.txt"
    text.write_text(perf_script(truth.folder / "pt-cpus.data", "--itrace=be", "--ns", "-F", "+flags"))
    assert own_calls(folded(text, "--tid", 101)) == truth.own_calls()


def test_a_calls_times_add_up_to_the_traces_length(truth):
    own_time = weight(folded(truth.folder / "pt.data", "--weight", "value"))
    assert own_time == (len(truth.steps) - 1) * STEP_TIME


def test_aborted_transactions_leave_no_calls(truth, tmp_path):
    path = truth.folder / "pt-aborts.data"
    assert folded(path) == folded(truth.folder / "pt.data")
    text = tmp_path / "branches.txt"
    text.write_text(perf_script(path, "--itrace=be", "--ns", "-F", "+flags"))
    assert text.read_text().count("tx abrt") > 10
    assert own_calls(folded(text)) == truth.own_calls()


def test_the_files_own_samples_get_stacks_from_the_trace(truth):
    expected = {(truth.steps[number][0], *(call[1] for call in reversed(calls)))
                for number, calls in truth.walk()}
    ours = our_chains(truth.folder / "pt-samples.data", "--itrace=G")
    # The last is the exit, and one is the return from the signal handler, whose frame no call made.
    assert len(ours) > 10 and sum(tuple(chain) not in expected for chain in ours) <= 2


def test_an_overflow_is_a_gap(truth):
    path = truth.folder / "pt-overflow.data"
    assert "Overflow packet" in perf_script(path, "--itrace=e")
    assert "has a gap" in rootward("export", path, "--format", "folded").stderr
    stacks = folded(path)
    assert {stack[1] for stack in stacks} == {"_start", "[truncated: trace-gap]"}
    assert weight(stacks, lambda stack: stack[-1] == "t_handler") == 1


@pytest.mark.parametrize("name", ["pt.data", "bts.data"])
def test_a_missing_binary_is_named(truth, tmp_path, name):
    hidden = truth.program.rename(tmp_path / "hidden")
    try:
        said = rootward("export", truth.folder / name, "--format", "folded").stderr
    finally:
        shutil.move(hidden, truth.program)
    assert f"followed through {truth.program}" in " ".join(said.split())


def test_periodic_samples_have_the_true_chains(truth):
    period = 97
    executed = [[truth.steps[number][0], *(call[1] for call in reversed(calls))]
                for number, calls in truth.walk() if truth.steps[number][3] != "signal"]
    expected = executed[period - 1::period]
    ours = our_chains(truth.folder / "pt.data", f"--itrace=i{period}ig")
    in_handler = [any(truth.function(address) == "t_handler" for address in chain) for chain in expected]
    assert len(ours) == len(expected) > 100
    # A trace does not show the stack pointer being cut back, only the jump a few instructions later.
    assert sum(a != b for a, b, skip in zip(ours, expected, in_handler) if not skip) <= 1

    perfs = perfs_chains(truth.folder / "pt.data", f"--itrace=i{period}ig1024")
    assert [chain[0] for chain in perfs[:len(ours)]] == [chain[0] for chain in ours]
    # After a longjmp perf keeps the skipped frames until the next return.
    before_longjmp = next(n for n, chain in enumerate(expected) if "t_jumps" in map(truth.function, chain)
                          or "t_catches" in map(truth.function, chain))
    assert perfs[:before_longjmp] == ours[:before_longjmp]


def test_itrace_limits_chains_and_samples_by_time(truth):
    path = truth.folder / "pt.data"
    stacks = folded(path, "--itrace=i10usg4")
    assert weight(stacks) == pytest.approx(len(truth.steps) * STEP_TIME / 10_000, abs=2)
    assert max(map(len, stacks)) == 6 and "[truncated: max-stack]" in {stack[1] for stack in stacks}
    by_count = folded(truth.folder / "bts.data", "--itrace=i100ig")
    assert weight(by_count) == pytest.approx(len(truth.steps) / 100, rel=0.05)
    assert "unit" in rootward("info", path, "--itrace=i10x", status=2).stderr


def lbr_truth(truth):
    return [[truth.steps[number][0], *(call[0] for call in reversed(calls))]
            for number, calls in truth.walk() if number % LBR_PERIOD == 0]


def call_sites(chain):
    return [chain[0], *(address - 1 for address in chain[1:])]


def test_lbr_call_stacks_agree_with_perf_and_are_marked_when_cut(truth):
    path = truth.folder / "lbr-calls.data"
    ours = [call_sites(chain) for chain in our_chains(path)]
    expected = lbr_truth(truth)
    assert all(chain == whole[:len(chain)] for chain, whole in zip(ours, expected))
    # perf's leaf is the newest call's target.
    assert [chain[1:] for chain in perfs_chains(path)] == [chain[1:] for chain in ours]
    facts = info(path)
    assert facts["max_depth"] == LBR_DEPTH + 1 and facts["joined"] == 0
    assert facts["whole"] >= sum(chain == whole for chain, whole in zip(ours, expected) if len(whole) > 1)
    assert facts["truncated"]["max-stack"] > 0


def test_stitching_goes_past_the_rings_depth(truth):
    path = truth.folder / "lbr-calls.data"
    ours = [call_sites(chain) for chain in our_chains(path, "--stitch-lbr")]
    perfs = perfs_chains(path, "--stitch-lbr")
    on_ladder = [number for number, whole in enumerate(lbr_truth(truth))
                 if "ladder" in truth.function(whole[0]) and len(whole) > LBR_DEPTH + 1]
    assert len(on_ladder) > 10
    for number, whole in enumerate(lbr_truth(truth)):
        if number in on_ladder:
            assert ours[number] == whole and perfs[number][1:] == whole[1:]
    assert info(path, "--stitch-lbr")["joined"] >= len(on_ladder)


def test_hot_branches_agree_with_perf(truth):
    path = truth.folder / "lbr-branches.data"
    entries = re.findall(r"(0x\w+)/(0x\w+)/([MP-])", perf_script(path, "-F", "brstack"))
    report = json.loads(rootward("report", path, "-b", "--json").stdout)
    assert report["total"] == len(entries)
    counts = Counter(entry[:2] for entry in entries)
    missed = Counter(entry[:2] for entry in entries if entry[2] == "M")
    assert report["branches"][0]["count"] == max(counts.values())
    for row in report["branches"]:
        ends = row["from"]["address"], row["to"]["address"]
        assert (row["count"], row["mispredicted"]) == (counts[ends], missed[ends])
    assert report["branches"][0]["from"]["function"] in rootward("report", path, "-b").stdout


@pytest.mark.slow
def test_a_dynamic_program_is_followed_from_the_loader_on(truth, compiled, tmp_path):
    encode(tmp_path, compiled("calls/control_flow.cc", "-static-libstdc++"))
    stacks = folded(tmp_path / "pt.data")
    assert own_calls(stacks) == truth.own_calls() == own_calls(folded(tmp_path / "bts.data"))
    assert not any(stack[1].startswith("[truncated") for stack in stacks)
    assert any(stack[-2:] == ("main", "printf@plt") for stack in stacks)


BRANCH_TEXT = """\
 my app  7/8  [001]  5.000000100:  1  branches:u:   tr strt          0 [unknown] ([unknown]) =>  1000 _start+0x0 (/app)
 my app  7/8  [001]  5.000000100:  1  branches:u:   call          1010 _start+0x10 (/app) =>  2000 main+0x0 (/app)
 my app  7/8  [001]  5.000000200:  1  branches:u:   call          2010 main+0x10 (/app) =>  3000 ns::parse+0x0 (/app)
 my app  7/8  [001]  5.000000300:  1  branches:u:   jcc           3010 ns::parse+0x10 (/app) =>  900 ns::parse.cold+0x0 (/app)
 my app  7/8  [001]  5.000000400:  1  branches:u:   return         910 ns::parse.cold+0x10 (/app) =>  2015 main+0x15 (/app)
 my app  7/8  [001]  5.000000400:  1  branches:u:   call          2020 main+0x20 (/app) =>  4000 quick+0x0 (/app)
 my app  7/8  [001]  5.000000400:  1  branches:u:   return        4001 quick+0x1 (/app) =>  2025 main+0x25 (/app)
 my app  7/8  [001]  5.000001400:  1  branches:u:   tr end  syscall  2030 main+0x30 (/app) =>  0 [unknown] ([unknown])
 my app  7/8  [001]  5.000003400:  1  branches:u:   tr strt          0 [unknown] ([unknown]) =>  2032 main+0x32 (/app)
 instruction trace error type 1 time 5.000003500 cpu 1 pid 7 tid 8 ip 0x2040 code 7: Overflow packet
 my app  7/8  [001]  5.000004000:  1  branches:u:   tr strt          0 [unknown] ([unknown]) =>  3020 ns::parse+0x20 (/app)
"""  # noqa: E501

LISTING = """\
my app 7/8
     Total       Self  Function
    3.3 us       0 ns  _start (end unseen)
    3.3 us     1.1 us    main (end unseen)
    200 ns     200 ns      ns::parse
      0 ns       0 ns      quick
    2.0 us     2.0 us      [untraced]
                       [truncated: trace-gap]
      0 ns       0 ns  ns::parse (start and end unseen)
"""


def test_branch_text_is_listed_as_a_tree_of_calls():
    assert rootward("calls", "--print", "-", input=BRANCH_TEXT).stdout == LISTING


def chrome_events(*arguments, **options):
    events = json.loads(rootward("export", "--format", "chrome", *arguments, **options).stdout)["traceEvents"]
    return [event for event in events if event["ph"] != "M"]


def test_the_timeline_has_a_slice_for_each_call():
    events = chrome_events("-", input=BRANCH_TEXT)
    assert [(event["name"], event["ts"], event["dur"]) for event in events[1:5]] == [
        ("main", 0, 3.3), ("ns::parse", 0.1, 0.2), ("quick", 0.3, 0), ("[untraced]", 1.3, 2)]
    assert {(event["pid"], event["tid"]) for event in events} == {(7, 8)}
    assert events[-1]["args"] == {"start_unseen": True, "end_unseen": True, "truncated": "trace-gap"}


def test_the_timeline_of_samples_merges_neighbours_and_leaves_pauses_empty():
    script = "".join(f"app 7 {time}: 1000000 cpu-clock:\n\t1 {leaf} (/app)\n\t2 _start (/app)\n\n"
                     for time, leaf in [("1.000", "a"), ("1.001", "a"), ("1.002", "b"), ("1.010", "b")])
    assert [(event["ph"], event["name"], event["ts"]) for event in chrome_events("-", input=script)] == [
        ("B", "_start", 0), ("B", "a", 0), ("E", "a", 2000), ("B", "b", 2000), ("E", "b", 3000),
        ("E", "_start", 3000), ("B", "_start", 10000), ("B", "b", 10000), ("E", "b", 11000),
        ("E", "_start", 11000)]


def test_the_timeline_of_a_trace_without_times_still_nests(truth):
    events = chrome_events(truth.folder / "bts.data")
    assert events[0]["name"] == "_start" and events[0]["dur"] == len(events)


@needs_corpus
@pytest.mark.parametrize("name", ["go-gogo", "hello-world", "memmove-decode-error", "page-fault"])
def test_real_branch_text_has_a_call_for_each_call_line(name):
    path = CORPUS / "perf-script" / f"magictrace-pt-{name}.txt"
    called = Counter(re.findall(r" call .*=> +\w+ (\S+?)(?:@@\S+)?\+0x0 ", path.read_text()))
    listing = rootward("calls", "--print", path)
    assert "Skipped" not in listing.stderr
    ours = Counter()
    for stack, count in folded(path).items():
        ours[stack[-1]] += count
    assert called and not called - ours


@needs_corpus
def test_a_real_trace_from_the_start_of_a_process_is_whole():
    stacks = folded(CORPUS / "perf-script" / "magictrace-pt-hello-world.txt")
    assert {stack[0] for stack in stacks} == {"_start"}
    assert weight(stacks, lambda stack: stack[-2:] == ("__libc_start_main", "main")) == 1
    assert all("main" in stack for stack in stacks if "fwrite" in stack)


@needs_corpus
def test_real_lbr_call_stacks_have_perfs_frames():
    path = CORPUS / "perf-data" / "perfparser-lbr-callstack.data"
    calls = [len(line.split()) for line in perf_script(path, "-F", "brstack").splitlines()]
    ours = [sum(address < 2**63 for address in chain) for chain in our_chains(path)]
    assert [count + 1 for count in calls if count] == [frames for frames, count in zip(ours, calls) if count]


@needs_corpus
@pytest.mark.parametrize("name", ["autofdo-propeller-lbr32", "quipper-branch-4.14",
                                  "quipper-callgraph_and_branch-3.4"])
def test_real_branch_stacks_have_perfs_branches(name):
    path = CORPUS / "perf-data" / f"{name}.data"
    entries = re.findall(r"(0x\w+)/(0x\w+)/[MP-]", perf_script(path, "-F", "brstack"))
    total = json.loads(rootward("report", path, "-b", "--json").stdout)["total"]
    assert total == sum(entry != ("0x0", "0x0") for entry in entries)


@needs_corpus
def test_a_real_pt_file_names_the_binaries_that_it_needs():
    done = rootward("info", CORPUS / "perf-data" / "quipper-intel_pt-4.14.data", "--json")
    assert json.loads(done.stdout)["samples"] == 15
    assert re.search(r"followed through /\S*ld-2", " ".join((done.stdout + done.stderr).split()))
