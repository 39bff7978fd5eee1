"""Shares follow the samples' periods, and time that was not sampled is carried everywhere."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import CORPUS, folded, info, needs_corpus, rootward, run
from texts import costs, exported, report, sample, saved

UNEQUAL = (sample("main;light", period=1000, event="cycles") * 3 +
           sample("main;heavy", period=9000, event="cycles"))
UNSAMPLED = (sample("_start;main") * 10 + sample("[not sampled: in the kernel]", period=25 * 10**6, time=2) +
             sample("[not sampled: short tasks]", period=5 * 10**6, time=2))


def test_unequal_periods_weigh_in_reports_and_folded_stacks():
    path = saved(UNEQUAL)
    answer = report(path)
    assert (answer["weight"], answer["total"], answer["samples"]) == ("count", 4, 4)
    assert costs(answer["functions"]) == {"heavy": (3, 3), "light": (1, 1), "main": (0, 4)}
    assert exported(path) == exported(path, "--fold-recursion") == ["app;main;heavy 3", "app;main;light 1"]
    assert exported(path, "--weight", "value") == ["app;main;heavy 9000", "app;main;light 3000"]


def test_unequal_periods_weigh_in_graphs_and_differences():
    path = saved(UNEQUAL)
    rootward("flame", path, "-o", "flame.svg")
    assert re.search(r"heavy[^<]*\b75(\.0+)?%", Path("flame.svg").read_text())
    same_shares = saved("app;main;heavy 30\napp;main;light 10\n", "same.folded")
    rows = json.loads(rootward("diff", same_shares, path, "--shares", "--json").stdout)["functions"]
    assert [row["self_after"] for row in rows if row["name"] == "heavy"] == [75]
    [track] = json.loads(rootward("export", path, "--format", "speedscope").stdout)["profiles"]
    assert track["weights"] == pytest.approx([1, 3], abs=0.002)


@pytest.mark.parametrize("kind", ["pprof", "perf", "script"])
def test_unequal_periods_survive_an_export(kind):
    done = rootward("export", saved(UNEQUAL), "--format", kind, "-o", "out")
    assert "rounded" not in done.stderr
    assert exported("out") == ["app;main;heavy 3", "app;main;light 1"]


def test_hits_are_counted_whatever_their_values():
    path = saved(UNEQUAL.replace("cycles", "sched:sched_stat_runtime"))
    assert exported(path) == ["app;main;heavy 1", "app;main;light 3"]


def test_a_merge_of_different_rates_is_by_time():
    slow, fast = saved(sample("slow", period=10**7), "slow"), saved(sample("fast") * 10, "fast")
    rootward("merge", slow, fast, "-o", "mixed.data")
    assert exported("mixed.data") == ["app;fast 5.5", "app;slow 5.5"]
    assert info("mixed.data")["samples"] == 11


def test_a_merge_says_which_input_has_no_periods():
    bare = saved(UNEQUAL.replace("1000 cycles", "cycles").replace("9000 cycles", "cycles"), "bare")
    assert "bare gives no periods" in rootward("merge", saved(UNEQUAL), bare, "-o", "mixed.data").stderr
    assert "no periods" not in rootward("merge", bare, bare, "-o", "same.data").stderr


@needs_corpus
@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
def test_shares_of_a_frequency_mode_recording_are_perfs():
    source = shutil.copy(CORPUS / "perf-data" / "quipper-callgraph-3.8.data", "perf.data")
    table = run("perf", "report", "-i", source, "--stdio", "--no-children", "-g", "none", "-s", "comm").stdout
    theirs = {comm.strip(): float(share) for share, comm in re.findall(r"^ +([\d.]+)% +(.+)$", table, re.M)}
    ours = Counter()
    for stack, count in folded(source).items():
        ours[stack[0]] += count
    assert len(theirs) > 2
    shares = {comm: 100 * count / ours.total() for comm, count in ours.items()}
    assert shares == pytest.approx(theirs, abs=0.02)


def test_unsampled_time_is_no_sample_but_has_its_share():
    path = saved(UNSAMPLED)
    facts = info(path)
    assert (facts["samples"], facts["whole"], facts["events"][0]["count"]) == (10, 10, 10)
    assert facts["not_sampled_ns"] == {"in the kernel": 25e6, "short tasks": 5e6}
    assert re.search(r"Not sampled +25.0 ms \(62.5%\): in the kernel", rootward("info", path).stdout)
    assert "100% whole; 75.0% of the time not sampled" in rootward("report", path).stdout
    assert costs(report(path)["functions"])["main"] == (10, 10) and report(path)["total"] == 40


@pytest.mark.parametrize("kind", ["folded", "pprof", "perf", "script"])
def test_unsampled_time_is_read_back(kind):
    rootward("merge", saved(UNSAMPLED), "-o", "all.data")
    rootward("export", "all.data", "--format", kind, "-o", "out")
    assert exported("out") == ["app;[not sampled: in the kernel] 25", "app;[not sampled: short tasks] 5",
                               "app;_start;main 10"]
    facts = info("out")
    assert (facts["samples"], facts["whole"]) == (10, 10)
    assert list(facts["events"][0]["not_sampled"]) == ["in the kernel", "short tasks"]


def test_unsampled_time_keeps_its_length_in_timelines():
    def export(kind):
        return json.loads(rootward("export", saved(UNSAMPLED), "--format", kind).stdout)

    assert sum(export("speedscope")["profiles"][0]["weights"]) == 40
    assert sum(export("firefox")["threads"][0]["samples"]["weight"]) == 40
    lengths = Counter()
    for event in export("chrome")["traceEvents"]:
        if event["name"].startswith("[not sampled"):
            lengths[event["name"]] += event["ts"] if event["ph"] == "E" else -event["ts"]
    assert lengths == {"[not sampled: in the kernel]": 25000, "[not sampled: short tasks]": 5000}


def test_waits_do_not_pad_the_share_of_whole_stacks():
    path = saved(sample("_start;main") + sample("[truncated: budget];deep") +
                 sample("_start;main;read", event="off-cpu") * 98)
    facts = info(path)
    assert (facts["samples"], facts["whole"]) == (100, 99)
    assert (facts["headline"]["samples"], facts["headline"]["whole"]) == (2, 1)
    assert re.search(r"Whole +1 \(50.0%\)\n(.*\n)*Whole +98 \(100% of waits\)", rootward("info", path).stdout)
    summary = rootward("flame", path, "-o", "flame.svg").stderr
    for text in summary, Path("flame.svg").read_text():
        assert "50.0% whole, 50.0% truncated; waits: 100% whole" in text
    assert "1 truncated (50.0%)" in summary
