"""Labels belong to samples, and hosts stay apart."""

import json
from pathlib import Path

import pytest
from harness import ROOT, folded, info, rootward
from texts import exported, report, sample, saved


def on_host(host, stack):
    return saved(f"# hostname : {host}\n" + sample(stack), host + ".txt")


def field(number, content):
    if isinstance(content, int):
        return bytes([number << 3, content])
    return bytes([number << 3 | 2, len(content)]) + content


@pytest.fixture
def labelled():
    """A pprof profile whose one function has 1 sample with no label, 2 of tenant a, and 4 of tenant b."""
    def entry(count, *labels):
        return field(2, field(1, 1) + field(2, count) + b"".join(field(3, label) for label in labels))

    strings = b"".join(field(6, text) for text in b",samples,count,f,tenant,a,b,n".split(b","))
    return saved(field(1, field(1, 1) + field(2, 2)) + entry(1) + entry(2, field(1, 4) + field(2, 5)) +
                 entry(4, field(1, 4) + field(2, 6), field(1, 7) + field(3, 9)) +
                 field(4, field(1, 1) + field(4, field(1, 1))) + field(5, field(1, 1) + field(2, 3)) +
                 strings, "labelled.pb")


def test_labels_survive_merge_and_pprof(labelled):
    rootward("merge", labelled, "-o", "merged.data")
    rootward("export", "merged.data", "--format", "pprof", "-o", "again.pb.gz")
    for path in labelled, "merged.data", "again.pb.gz":
        assert info(path)["labels"] == {"tenant": "a; b", "n": "9"}
        for conditions, count in {"tenant=a": 2, "tenant=": 1, "tenant=a tenant=b": 6, "tenant=b n=9": 4,
                                  "tenant=a n=9": 0}.items():
            options = [word for each in conditions.split() for word in ("--where", each)]
            assert folded(path, *options).total() == count, (path, conditions)


def test_every_reading_command_filters_by_label(labelled):
    where = ("--where", "tenant=a")
    assert report(labelled, *where)["total"] == report(labelled, "--fold-recursion", *where)["total"] == 2
    assert json.loads(rootward("diff", labelled, labelled, "--json", *where).stdout)["after"]["total"] == 2
    assert "2 samples" in rootward("flame", labelled, *where).stderr
    rootward("merge", labelled, "-o", "a.data", *where)
    assert (info("a.data")["samples"], info("a.data")["labels"]) == (2, {"tenant": "a"})


def test_a_filter_that_leaves_nothing_says_what_there_is(labelled):
    assert "values of 'tenant' are: a; b" in rootward("info", labelled, "--where", "tenant=c").stderr
    assert "None has the label 'zone'" in rootward("info", labelled, "--where", "zone=c").stderr
    assert "KEY=VALUE" in rootward("info", labelled, "--where", "tenant", status=2).stderr


def test_labelled_recordings_of_both_versions_can_be_told_apart_after_a_merge(compiled):
    old = ROOT / "tests" / "fixtures" / "version-1-labelled.data"
    rootward("record", "--label", "service=new", "--", compiled("known_path.c"), 5, 0.1)
    rootward("merge", old, "rootward.data", "-o", "both.data")
    for service, path in ("old", old), ("new", "rootward.data"):
        stacks = folded(path, "--weight", "value")
        assert stacks and folded("both.data", "--weight", "value", "--where", f"service={service}") == stacks
    assert info("both.data", "--where", "service=old")["labels"]["service"] == "old"


def test_threads_of_different_hosts_stay_apart():
    rootward("merge", on_host("east", "a"), on_host("west", "b"), "-o", "fleet.data")
    rootward("merge", "fleet.data", on_host("east", "c"), "-o", "more.data")
    rootward("export", "more.data", "--format", "pprof", "-o", "more.pb.gz")
    for path in "more.data", "more.pb.gz":
        facts = info(path)
        assert (facts["threads"], facts["processes"], facts["labels"]) == (2, 2, {"host": "east; west"})
        assert exported(path, "--where", "host=east") == ["app;a 1", "app;c 1"]
        assert [row["self"] for row in report(path, "--sort", "thread")["groups"]] == [2, 1]
    assert exported("east.txt", "--where", "host=east") == ["app;c 1"]


@pytest.mark.parametrize("kind", ["perf", "script"])
def test_formats_without_hosts_keep_their_threads_apart_too(kind):
    rootward("merge", on_host("east", "a"), on_host("west", "b"), "-o", "fleet.data")
    assert "numbered from" in rootward("export", "fleet.data", "--format", kind, "-o", "out").stderr
    assert info("out")["threads"] == 2 and exported("out", "--tid", 10) == ["app;a 1"]


def test_the_host_of_a_recording_and_of_perf_data_is_known_from_the_first_sample():
    old = ROOT / "tests" / "fixtures" / "version-1.data"
    rootward("export", on_host("elsewhere", "a"), "--format", "perf", "-o", "perf.data")
    rootward("merge", old, Path("perf.data"), "-o", "both.data")
    assert info("both.data", "--where", "host=elsewhere")["samples"] == 1
    assert info("both.data", "--where", "host=example")["samples"] == info(old)["samples"]
