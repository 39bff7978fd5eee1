"""Running the built program, and reading what it says."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
import toolbox

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("ROOTWARD_BUILD", "build")
ROOTWARD = BUILD / "rootward"
PROGRAMS = ROOT / "tests" / "programs"
CORPUS = ROOT.parent / "shared" / "corpus"
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the BPF path needs root")
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is missing")


def run(*command, status=0, timeout=300, text=True, **options):
    """Runs a command and checks its exit status, unless that is None."""
    errors = "replace" if text else None
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=timeout,
                          text=text, errors=errors, **options)
    assert status is None or done.returncode == status, f"{command} gave {done.returncode}:\n{done.stderr}"
    return done


def rootward(*arguments, **options):
    return run(ROOTWARD, *arguments, **options)


def info(path, *arguments):
    return json.loads(rootward("info", path, "--json", *arguments).stdout)


QUALIFIER = re.compile(r"(#\d+)? \([^();]*\)(?=(_\[.\])?(;|$))")


def parse_folded(text):
    """Maps each stack, as a tuple that starts with the comm, to its weight.

    Names lose their " (FILE)", since it is chance whether a namesake, such as ld.so's _start, is sampled.
    """
    stacks = Counter()
    for line in text.splitlines():
        stack, _, weight = line.rpartition(" ")
        stacks[tuple(QUALIFIER.sub("", stack).split(";"))] += float(weight)
    return stacks


def folded(path, *arguments):
    return parse_folded(rootward("export", path, "--format", "folded", *arguments).stdout)


def weight(stacks, holds=lambda stack: True):
    return sum(value for stack, value in stacks.items() if holds(stack))


def whole_share(facts):
    return facts["whole"] / (facts["samples"] - facts["kernel_only"])


def conda(name):
    """The bin folder of a tool from conda-forge; skips the test if it cannot be had."""
    return installed(toolbox.conda, name)


def npm(package):
    return installed(toolbox.npm, package)


def installed(install, name):
    try:
        return install(name)
    except toolbox.Unavailable as reason:
        pytest.skip(str(reason))
