"""The flame command. viewer/test drives the page itself."""

import os
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest
from harness import info, needs_root, rootward

# Spends a fifth of a second of CPU time, whatever the load.
BUSY = "import sys, time\nwhile time.process_time() < 0.2: pass\nprint('out'); sys.exit(3)"

SCRIPT = """\
one 10/10 1.000000: 1000 cpu-clock:
\t1000 first+0x1 (/bin/one)

two 20/21 1.001000: 3000 cpu-clock:
\t1000 second+0x1 (/bin/two)

two 20/21 1.002000: 1 page-faults:
\t1000 faulting+0x1 (/bin/two)

"""


def svg_titles(*arguments, **options):
    rootward("flame", "-o", "out.svg", *arguments, **options)
    return [title.text for title in ElementTree.parse("out.svg").findall(".//{*}title")]


@pytest.fixture
def script():
    Path("script.txt").write_text(SCRIPT)
    return "script.txt"


@needs_root
def test_records_draws_and_passes_the_status_on():
    done = rootward("flame", "--title", "Busy", "--", "/usr/bin/python3", "-c", BUSY, status=3)
    assert done.stdout == "out\n"
    assert done.stderr.count("; deepest stack ") == 1
    assert "<title>Busy</title>" in Path("flame.html").read_text()
    assert sorted(os.listdir()) == ["flame.html", "rootward.data"]
    titles = svg_titles()
    assert titles[0].startswith("/usr/bin/python3 -c")
    assert any(title.startswith("Py_BytesMain (") for title in titles)
    assert info("rootward.data")["samples"] > 20


def test_an_unwritable_output_is_found_before_the_program_runs():
    done = rootward("flame", "-o", "missing/flame.html", "--", "touch", "ran", status=1)
    assert "missing/flame.html" in done.stderr
    assert os.listdir() == []


def test_a_failure_leaves_an_earlier_page_alone():
    Path("flame.html").write_text("earlier")
    assert "absent.data" in rootward("flame", "absent.data", status=1).stderr
    assert os.listdir() == ["flame.html"] and Path("flame.html").read_text() == "earlier"


def test_refuses_to_write_over_its_input(script):
    rootward("flame", script, "-o", script, status=None)
    assert Path(script).read_text() == SCRIPT


def test_a_file_and_a_command_together_are_wrong_usage(script):
    assert "not both" in rootward("flame", script, "--", "true", status=2).stderr


@pytest.mark.parametrize("option", ["--for 1s", "--freq 99", "--off-cpu"])
def test_a_file_takes_no_options_for_recording(script, option):
    said = rootward("flame", script, *option.split(), status=2).stderr
    assert f"{option.split()[0]} is for recording" in said


@needs_root
def test_a_page_on_standard_output_has_none_of_the_commands():
    done = rootward("flame", "-o", "-", "--", "echo", "hello")
    assert done.stdout.startswith("<!DOCTYPE html>") and "hello\n" in done.stderr


@pytest.mark.parametrize("options, box", [
    ([], "second (1.50 samples, 75.0%)"),
    (["-p", "20"], "second (1 sample, 100%)"),
    (["-t", "10"], "first (1 sample, 100%)"),
    (["-e", "page-faults"], "faulting (1 sample, 100%)"),
    (["--weight", "value"], "second (3.0 us, 75.0%)"),
])
def test_options_choose_among_a_files_samples(script, options, box):
    assert box in svg_titles(script, *options)


def test_reads_standard_input_and_writes_standard_output():
    page = rootward("flame", "-", "-o", "-", input="main;work 1\n").stdout
    assert page.startswith("<!DOCTYPE html>") and page.endswith("</html>\n")
