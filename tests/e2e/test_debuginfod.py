"""Files are fetched only with --debuginfod, and then to the end."""

import http.server
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
import urllib.request
from pathlib import Path

import pytest
from harness import ROOTWARD, folded, info, needs_root, parse_folded, rootward, run
from processes import eventually

ROUNDS = 50_000_000
INLINED = "shop::Till::ring"


@pytest.fixture
def stripped(compiled, tmp_path, monkeypatch):
    """A program whose copy and debug file are in ./served."""
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "perf-cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("served").mkdir()
    run("objcopy", "--only-keep-debug", compiled("names.cc", "-g"), "served/names.debug")
    run("objcopy", "--strip-all", compiled("names.cc", "-g"), "served/names")
    return shutil.copy("served/names", tmp_path / "names")


def build_id(program):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]


@pytest.fixture
def slow_server(stripped, monkeypatch):
    """Gives the paths that were asked for. It takes a second over the program's debug file."""
    requests, body = [], Path("served/names.debug").read_bytes()
    wanted = f"/buildid/{build_id(stripped)}/debuginfo"

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path != wanted:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:1000])
            time.sleep(1)
            self.wfile.write(body[1000:])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        yield requests
        server.shutdown()


def has_inlined(stacks):
    return any(INLINED in stack for stack in stacks)


def perf_record(program):
    run("perf", "record", "-N", "--buildid-mmap", "-e", "cpu-clock:u", "-o", "perf.data", program, ROUNDS)


@needs_root
def test_nothing_is_sent_without_the_option(stripped, slow_server):
    perf_record(stripped)
    assert "--debuginfod" in rootward("record", "--", stripped, ROUNDS).stderr
    assert not has_inlined(folded("rootward.data")) and not has_inlined(folded("perf.data"))
    assert slow_server == []


@needs_root
def test_a_recording_finishes_its_downloads(stripped, slow_server):
    done = rootward("record", "--debuginfod", "--", stripped, ROUNDS)
    assert "asking debuginfod for the debug file of names\n" in done.stderr
    assert "fetched the debug file of names (" in done.stderr
    stacks = folded("rootward.data")
    assert has_inlined(stacks) and not any(frame.startswith("names+") for stack in stacks for frame in stack)
    assert info("rootward.data")["lost"] == 0


@needs_root
def test_calls_finds_functions_in_a_fetched_file(stripped, slow_server):
    assert "main" in rootward("calls", "--debuginfod", "-f", "main", "--print", "--", stripped, 10).stdout


@needs_root
def test_ctrl_c_ends_the_wait_and_keeps_the_recording(stripped, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        command = ["env", "--default-signal=INT", ROOTWARD, "record", "--debuginfod", "--", stripped]
        with subprocess.Popen([*command, str(ROUNDS)], stderr=subprocess.PIPE, text=True) as recorder:
            assert "asking debuginfod" in recorder.stderr.readline()
            eventually(lambda: recorder.send_signal(signal.SIGINT) or recorder.poll() is not None)
    facts = info("rootward.data")
    assert facts["samples"] > 0 and not any("unfinished" in note for note in facts["notes"])


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=60):
            return True
    except OSError:
        return False


@needs_root
def test_a_binary_and_its_debug_file_come_from_the_real_server(stripped, monkeypatch):
    perf_record(stripped)
    id = build_id(stripped)
    Path(stripped).unlink()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(["debuginfod", "-p", str(port), "-d", ":memory:", "-F", "served"]) as server:
        try:
            eventually(lambda: all(answers(f"{url}/buildid/{id}/{k}") for k in ("executable", "debuginfo")))
            monkeypatch.setenv("DEBUGINFOD_URLS", url)
            done = rootward("export", "perf.data", "--format", "folded", "--debuginfod")
        finally:
            server.kill()
    assert has_inlined(parse_folded(done.stdout)) and "fetched names (" in done.stderr
    assert has_inlined(folded("perf.data"))


@pytest.mark.parametrize("command", ["record", "trace", "calls", "flame", "report", "export", "diff", "info"])
def test_the_option_needs_a_server(command):
    assert "DEBUGINFOD_URLS, which is not set" in rootward(command, "--debuginfod", status=2).stderr
