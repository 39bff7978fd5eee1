"""Each export, read by the program that it is for."""

import base64
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from harness import ROOT, conda, folded, info, needs_root, npm, rootward, run
from known_path import exact_share
from texts import exported, report, sample, saved

DEBIAN_GO = Path("/usr/lib/go-1.19/bin/go")
ODD_NAME = 'f<"a\\b">(größe)'
DEPTH = 9000
COSTS = {"_start": (0, 6), "main": (0, 6), "inner": (3, 3), "outer": (0, 3), ODD_NAME: (2, 2), "sys": (1, 1),
         "[truncated: budget]": (0, 1), "down": (1, 1)}

READ_TABLE = """
const [playwright, executablePath, url] = process.argv.slice(1);
const args = ["--enable-unsafe-swiftshader", "--disable-background-networking"];
require(playwright).chromium.launch({executablePath, args}).then(async (browser) => {
  const page = await browser.newPage();
  page.setDefaultTimeout(120000);
  await page.goto(url);
  await page.waitForSelector("td");
  const cells = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent));
  console.log(JSON.stringify(await page.$$eval("tr:has(td)", cells)));
  await browser.close();
});
"""


@pytest.fixture
def profile():
    inlined = sample("_start;main;outer").replace("\n", "\n\t            122f inner+0x10 (inlined)\n", 1)
    return saved(inlined * 3 + sample(f"_start;main;{ODD_NAME}", time=2) * 2 +
                 sample("_start;main;sys@[kernel.kallsyms]", time=3) +
                 sample("[truncated: budget]" + ";down" * DEPTH, time=4))


def export(path, kind, *arguments):
    rootward("export", path, "--format", kind, "-o", f"out.{kind}", *arguments)
    return Path(f"out.{kind}").resolve()


@pytest.mark.parametrize("kind", ["folded", "pprof", "script"])
def test_what_we_write_we_read_back(profile, kind):
    copy = export(profile, kind, "--annotate")
    assert folded(copy, "--annotate") == folded(profile, "--annotate")
    assert {key: info(copy)[key] for key in ("samples", "whole", "truncated", "max_depth")} == {
        "samples": 7, "whole": 6, "truncated": {"budget": 1}, "max_depth": DEPTH}
    if kind != "folded":
        assert folded(copy, "--weight", "value", "--tid", 10) == folded(profile, "--weight", "value")


@pytest.mark.skipif(not DEBIAN_GO.exists(), reason="needs Debian's golang-1.19-go")
def test_pprof(profile):
    path = export(profile, "pprof")
    top = run(DEBIAN_GO, "tool", "pprof", "-top", "-sample_index=samples", path).stdout
    rows = re.findall(r"^ +(\d+) +\S+ +\S+ +(\d+) +\S+% +(.*)$", top, re.MULTILINE)
    assert {name.removesuffix(" (inline)"): (int(own), int(total)) for own, total, name in rows} == COSTS
    assert "inner (inline)" in top
    assert "of 7ms total" in run(DEBIAN_GO, "tool", "pprof", "-top", path).stdout
    rewritten = run(DEBIAN_GO, "tool", "pprof", "-proto", path, text=False).stdout
    assert folded(saved(rewritten, "again.pb.gz")) == folded(profile)


@pytest.mark.slow
def test_speedscope(profile):
    page = npm("speedscope@1.25.0") / "dist" / "release" / "index.html"
    content = base64.b64encode(export(profile, "speedscope", "--fold-recursion").read_bytes()).decode()
    loader = saved(f"speedscope.loadFileFromBase64('out.speedscope.json', '{content}')", "load.js").resolve()
    shown = run("node", "-e", READ_TABLE, npm("playwright-core@1.54.1"), shutil.which("chromium"),
                f"file://{page}#localProfilePath={loader}&view=sandwich").stdout
    rows = json.loads(shown)
    assert {name: (int(own.split()[0]), int(total.split()[0])) for total, own, name in rows} == COSTS


@pytest.mark.slow
def test_firefox(profile):
    command = [conda("node24") / "node",
               npm("@firefox-devtools/profiler-cli@0.10.0") / "dist" / "profiler-cli.js"]
    # The path of its socket must be short.
    with tempfile.TemporaryDirectory() as sessions:

        def ask(*arguments, **options):
            return run(*command, *arguments, env={**os.environ, "PROFILER_CLI_SESSION_DIR": sessions},
                       **options)

        try:
            # It gives its own server only half a second to start, and the server starts all the same.
            ask("load", export(profile, "firefox"), status=None)
            deadline = time.monotonic() + 120
            while (answer := ask("thread", "functions", "--thread", "t-0", "--json",
                                 status=None)).returncode != 0:
                assert time.monotonic() < deadline, answer.stderr
                time.sleep(0.5)
        finally:
            ask("stop", status=None)
    rows = json.loads(answer.stdout)["functions"]
    assert {row["name"]: (row["selfSamples"], row["totalSamples"]) for row in rows} == COSTS


def test_speedscope_gets_deep_stacks_whole_with_a_warning(profile):
    done = rootward("export", profile, "--format", "speedscope")
    assert max(map(len, json.loads(done.stdout)["profiles"][0]["samples"])) == DEPTH + 1
    assert "--fold-recursion" in done.stderr


def test_timelines_keep_threads_order_and_values():
    path = saved(sample("main;b", time=2) + sample("main;a", time=1) +
                 sample("run", comm="gui", tid=11, time=1.5))
    document = json.loads(export(path, "speedscope", "--weight", "value").read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert [(track["name"], track["unit"], [names[stack[-1]] for stack in track["samples"]], track["weights"])
            for track in document["profiles"]] == [
        ("app 10", "nanoseconds", ["a", "b"], [1e6, 1e6]), ("gui 11", "nanoseconds", ["run"], [1e6])]
    threads = json.loads(export(path, "firefox").read_text())["threads"]
    assert [(thread["name"], thread["samples"]["time"]) for thread in threads] == [("app", [0, 1000]),
                                                                                   ("gui", [500])]


def test_pprof_keeps_the_total_of_fractional_weights():
    assert folded(export(saved("a;b 0.4\na;c 0.4\na;d 1.2\n"), "pprof")).total() == 2


@pytest.mark.parametrize("kind", ["pprof", "perf"])
@pytest.mark.parametrize("weight, is_rounded", [("1.5", True), ("2", False)])
def test_rounding_is_told(kind, weight, is_rounded):
    done = rootward("export", saved(f"a;b {weight}\n"), "--format", kind, "-o", "out")
    assert ("rounded" in done.stderr) == is_rounded


@needs_root
def test_an_interrupted_function_keeps_its_place_in_perf_data(compiled, record):
    path = record("--", compiled("faulting.c", "-g"))
    rootward("export", path, "--format", "perf", "-o", "perf.data")
    for stacks in folded(path), folded("perf.data"):
        interrupted = {stack[stack.index("main") + 1:stack.index("handler") - 1]
                       for stack in stacks if "handler" in stack}
        assert interrupted == {("at_once",), ("later", "store")}


MANAGED = sample("main;run@/srv/a.py;call@[java];listen@[javascript] node:net;stub@[jit];"
                 "sys@[kernel.kallsyms]")


@pytest.mark.parametrize("kind", ["pprof", "script"])
def test_frames_keep_their_kinds_and_modules(kind):
    copy = export(saved(MANAGED), kind)
    assert b"perf-0.map" not in copy.read_bytes()
    assert {row["name"]: (row["kind"], row["module"]) for row in report(copy)["functions"]} == {
        "main": ("native", "/bin/app"), "run": ("python", "/srv/a.py"), "call": ("java", "[java]"),
        "listen": ("javascript", "node:net"), "stub": ("jit", "[jit]"),
        "sys": ("kernel", "[kernel.kallsyms]")}


@pytest.mark.parametrize("kind", ["pprof", "perf", "script"])
def test_frames_without_a_binary_keep_their_kinds_and_inline_marks(kind):
    lines = ["app;_start;a_[j];b_[i];c_[i];d_[j];b_[i];sys_[k];lock_[i] 1", "app;_start;b_[j] 1"]
    copy = export(saved("\n".join(lines) + "\n"), kind)
    assert exported(copy, "--annotate") == lines
    assert exported(copy, "--no-inline") == ["app;_start;a;d;sys 1", "app;_start;b 1"]


@pytest.mark.parametrize("kind", ["perf", "script"])
def test_events_keep_their_order_kinds_and_units(kind):
    path = saved(sample("main;work", time=2) + sample("main;read", time=1, event="off-cpu"))
    events = info(export(path, kind))["events"]
    assert [(event["name"], event["kind"], event["unit"]) for event in events] == [
        ("cpu-clock", "sampled", "nanoseconds"), ("off-cpu", "off_cpu", "nanoseconds")]


def test_a_recording_of_version_2_opens():
    path = ROOT / "tests" / "fixtures" / "version-2.data"
    assert folded(path, "--where", "service=api") == folded(path.with_suffix(".folded"))
    assert exact_share(folded(path, "--no-inline"), 40) == 1 and info(path)["notes"] == []


def test_what_an_export_leaves_out_is_said_once():
    path = ROOT / "tests" / "fixtures" / "version-1-labelled.data"
    for kind, has_labels in ("script", False), ("folded", False), ("pprof", True):
        [note] = re.findall("leaves out (.*)", rootward("export", path, "--format", kind, "-o", "out").stderr)
        assert ("labels" not in note) == has_labels
    assert "leaves out" not in rootward("export", saved("a;b 1\n"), "--format", "folded").stderr


@pytest.mark.parametrize("option", ["--symfs .", "--kallsyms /dev/null", "--itrace i", "--stitch-lbr",
                                    "--annotate", "--weight value"])
def test_an_option_that_changes_nothing_says_so(option):
    path = ROOT / "tests" / "fixtures" / "version-1.data"
    done = rootward("export", path, "--format", "script", *option.split())
    assert done.stderr.count(option.split()[0] + " changed nothing") == 1
