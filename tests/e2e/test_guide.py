"""Runs the commands of docs/guide as they are written, and compares what they print with the pages.

In a `console` block, a line that starts with "$ " is a command, and the lines after it are its output.
"..." stands for any number of lines. Numbers, folders and spacing may differ, but not the order of rows, so a
page must not show rows that are close. A page's commands share one shell, in a copy of examples/guide.
"""

import os
import re
import shutil
from pathlib import Path

import guest
import pytest
from harness import BUILD, ROOT, needs_root, run

GUIDE = ROOT / "docs/guide"
EXAMPLES = ROOT / "examples/guide"

# These record a cgroup or the whole machine.
GUEST_PAGES = ["always-on", "container"]
HOST_PAGES = sorted({page.stem for page in GUIDE.glob("*.md")} - set(GUEST_PAGES))

# The numbers that each page's sentences rely on, as patterns that its real output must have.
OVER_HALF = r"^ *([5-9]\d|100)\.\d% "
CLAIMS = {
    "cpu": [OVER_HALF + r".* orders +find_customer$", OVER_HALF + r".* while \(customer_ids"],
    "compare": [r"^Change: -", r"^ *-[\d.]+ m?s +-[89]\d\.\d% .* find_customer$"],
    "waiting": [r"^100 sales$", r"^ *[\d.]+% +[\d.]+ s .* pthread_mutex_lock$"],
    "who-calls": [r"^ *\d+ +20 .* openat$", r" 5,000 .* bill_order$", r" 5 .* read_tax_rate$"],
    "container": [OVER_HALF + r".* billing +find_customer$"],
    "always-on": [OVER_HALF + r".* orders +find_customer$"],
}

END_OF_COMMAND = "@@ exit status"

# What a busy machine adds to the output, now and then.
INCIDENTAL = re.compile(r"^rootward: note: .*\n|^  [\d,]+ truncated \(.*\n|(?<= lost),[^;\n]*"
                        r"|, [<>]?[\d.]+% (joined|truncated)|[,;] <?[\d.]+% (of the time )?not sampled", re.M)


def commands_of(page):
    """(command, shown output) for each command."""
    blocks = re.findall(r"^```console\n(.*?)^```", (GUIDE / f"{page}.md").read_text(), re.M | re.S)
    return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", "".join(blocks), flags=re.M)[1:]]


def script_of(page):
    """It is run by root, who may have no sudo."""
    steps = (f'{command}\necho "{END_OF_COMMAND} $?"\n' for command, _ in commands_of(page))
    return 'exec 2>&1; sudo() { "$@"; }\n' + "".join(steps)


def shape(line):
    """The line without its folders, and with one # for each run of numbers and empty cells."""
    line = re.sub(r"(?<![\w.:])(/[^/\s]+)+/", "", line)
    line = re.sub(r"0x[0-9a-f]+|[<>]?\d[\d,.]*(%| (ns|us|ms|s|B|KiB|MiB)\b)?|(?<!\S)-(?!\S)", "#", line)
    return re.sub(r"#( #)+", "#", " ".join(line.split()))


def agrees(shown, real):
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(shape(line) + "\n")
                      for line in shown.splitlines())
    shapes = "".join(shape(line) + "\n" for line in INCIDENTAL.sub("", real).splitlines())
    return re.fullmatch(pattern, shapes) is not None


def check(page, output):
    results = re.findall(rf"(.*?){END_OF_COMMAND} (\d+)\n", output, re.S)
    for (command, shown), (real, status) in zip(commands_of(page), results, strict=True):
        assert status == "0" and agrees(shown, real), f"$ {command}\n{real}\nThe page shows:\n{shown}"
    for claim in CLAIMS[page]:
        assert re.search(claim, output, re.M), f"{claim} is not in:\n{output}"


def test_only_numbers_folders_and_spacing_may_differ():
    shown = "Self  Function\n79.3%  845  find (/a/orders)\n...\n-1.2 s  sum\n"
    assert agrees(shown, "Self Function\n<0.1%  -  find (/b/c/orders)\n9% other\n-30.5 ms  sum\n")
    for right, wrong in [("find", "lose"), ("orders", "tills"), ("-1.2", "+1.2"), ("-1.2", "~-1.2"),
                         ("Function\n", "Function\n90% other\n"), ("sum\n", "sum\nmore\n")]:
        assert not agrees(shown, shown.replace(right, wrong))


@needs_root
@pytest.mark.parametrize("page", HOST_PAGES)
def test_page(page):
    for command, _ in commands_of(page):
        assert not re.search(r"rootward.* (-[aCGpt]|--all-cpus|--cpu|--cgroup)\b|kprobe|sysctl", command), (
            "this page belongs in GUEST_PAGES")
    shutil.copytree(EXAMPLES, "guide")
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    environment["PATH"] = f"{BUILD}:{environment['PATH']}"
    check(page, run("sh", "-c", script_of(page), cwd="guide", env=environment).stdout)


@pytest.fixture(scope="module")
def guest_outcome(tmp_path_factory):
    """The guest has no compiler, so it gets what the first page builds."""
    folder = tmp_path_factory.mktemp("guide")
    copy = Path(shutil.copytree(EXAMPLES, folder / "tree/tmp"))
    run("sh", "-c", commands_of("cpu")[0][0], cwd=copy)
    steps = {page: script_of(page) for page in GUEST_PAGES}
    # With time counted in instructions, the host's load does not change what the guest sees.
    return guest.boot("6.1", folder, steps, ["unshare"], trees=[folder / "tree"], instruction_time=2)


@pytest.mark.guest
@pytest.mark.parametrize("page", GUEST_PAGES)
def test_page_in_a_guest(guest_outcome, page):
    check(page, guest_outcome[page].stdout)
