"""How files come from debuginfod servers: TLS, proxies, redirects, failures and the cache."""

import base64
import os
import re
import shutil
import socket
import time
from pathlib import Path

import pytest
from harness import needs_root, rootward, run
from web_servers import PROXY_VARIABLES, certificate, serving

pytestmark = needs_root


class Wanted:
    """A perf.data of a stripped program, whose inlined function only the debug file names."""

    def __init__(self, folder, program):
        run("objcopy", "--only-keep-debug", program, folder / "names.debug")
        run("objcopy", "--strip-all", program, folder / "names")
        self.data, self.body = folder / "perf.data", (folder / "names.debug").read_bytes()
        run("perf", "record", "-N", "--buildid-mmap", "-e", "cpu-clock:u", "-o", self.data, folder / "names",
            50_000_000)
        self.id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
        self.path = f"/buildid/{self.id}/debuginfo"

    def answer(self, request):
        request.reply(200, self.body) if request.path.endswith(self.path) else request.reply(404)

    def asked_of(self, server):
        return [request for request in server.requests if request.path.endswith(self.path)]

    def fetch(self, *urls, **variables):
        """Gives True if the debug file was used, and else what Rootward said."""
        environment = {**os.environ, "DEBUGINFOD_URLS": " ".join(urls), **variables}
        done = rootward("export", self.data, "--format", "folded", "--debuginfod", env=environment)
        return "shop::Till::ring" in done.stdout or done.stderr

    def cached(self):
        return {path.name: path.read_bytes() for path in Path("cache", self.id).iterdir()}


@pytest.fixture(scope="module")
def wanted(compiled, tmp_path_factory):
    return Wanted(tmp_path_factory.mktemp("wanted"), compiled("names.cc", "-g"))


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "perf-cache"))
    for name in [*PROXY_VARIABLES, "SSL_CERT_FILE"]:
        monkeypatch.delenv(name, raising=False)


def basic(credentials):
    return "Basic " + base64.b64encode(credentials.encode()).decode()


def test_https_needs_a_trusted_certificate_for_that_host(wanted):
    ours, others = certificate(".", "localhost"), certificate(".", "other.invalid")
    with serving(wanted.answer, others) as impostor, serving(wanted.answer, ours) as server:
        assert "different hostname" in wanted.fetch(impostor.url, SSL_CERT_FILE=others)
        assert "not trusted" in wanted.fetch(server.url)
        assert "not trusted" in wanted.fetch(server.url, SSL_CERT_FILE=others)
        assert impostor.requests == server.requests == []
        assert wanted.fetch(server.url, SSL_CERT_FILE=ours) is True


def test_a_proxy_tunnels_https_and_alone_sees_its_password(wanted):
    ours = certificate(".", "localhost")
    with serving(wanted.answer, ours) as server, serving(None) as proxy:
        address = proxy.url.replace("//", "//ann:p%40ss@")
        assert wanted.fetch(server.url, SSL_CERT_FILE=ours, https_proxy=address) is True
    assert {(request.command, request.headers["Proxy-Authorization"]) for request in proxy.requests} == {
        ("CONNECT", basic("ann:p@ss"))}
    assert {request.headers["Proxy-Authorization"] for request in server.requests} == {None}


@pytest.mark.parametrize("no_proxy, is_direct", [
    ("", False), ("*", True), ("a.invalid, 127.0.0.1", True), ("27.0.0.1", False), ("127.0.0.0/8", True),
    ("126.0.0.0/8", False)])
def test_no_proxy_exempts_servers(wanted, no_proxy, is_direct):
    with serving(wanted.answer) as server, serving(wanted.answer) as proxy:
        assert wanted.fetch(server.url, http_proxy=proxy.url, no_proxy=no_proxy) is True
    assert [request.path for request in wanted.asked_of(server) + wanted.asked_of(proxy)] == [
        wanted.path if is_direct else server.url + wanted.path]


def test_credentials_do_not_follow_a_redirect_to_another_server(wanted):
    def redirect(request):
        is_second = request.path.startswith("/moved")
        request.reply(302, Location=(second.url if is_second else "/moved") + request.path)

    Path("headers").write_text("X-Token: secret\n")
    with serving(wanted.answer) as second, serving(redirect) as first:
        assert wanted.fetch(first.url.replace("//", "//ann:pw@"), DEBUGINFOD_HEADERS_FILE="headers") is True
    sent = [(request.headers["Authorization"], request.headers["X-Token"])
            for request in wanted.asked_of(first) + wanted.asked_of(second)]
    assert sent == [(basic("ann:pw"), "secret")] * 2 + [(None, None)]


def test_https_is_never_redirected_to_http(wanted):
    ours = certificate(".", "localhost")
    with serving(wanted.answer) as plain:
        with serving(lambda request: request.reply(302, Location=plain.url + request.path), ours) as server:
            assert "redirects to an address that is not https" in wanted.fetch(server.url, SSL_CERT_FILE=ours)
    assert plain.requests == []


@pytest.mark.parametrize("answer, said", [
    (lambda request, body: request.reply(200, body[:1000], Content_Length=len(body)), "closed by server"),
    (lambda request, body: request.reply(200, b"<html>Please log in"), "not an ELF file"),
    (lambda request, body: request.reply(200), "answer is empty"),
    (lambda request, body: request.reply(503), "answered with status 503"),
    (lambda request, body: request.reply(302, Location=request.path), "redirects without end"),
    (lambda request, body: request.reply(302, Location="file:///dev/null"), "not http"),
], ids=["cut", "page", "empty", "busy", "loop", "file"])
def test_a_bad_answer_is_reported_and_not_cached(wanted, answer, said):
    with serving(lambda request: answer(request, wanted.body)) as server:
        message = wanted.fetch(server.url.replace("//", "//ann:secret@"))
    assert said in message and "secret" not in message
    assert wanted.cached() == {}


def test_a_body_may_come_in_chunks_and_may_be_too_large(wanted):
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (wanted.body[:9], wanted.body[9:], b""))
    headers = {"Content_Length": None, "Transfer_Encoding": "chunked"}
    with serving(lambda request: request.reply(200, chunks, **headers)) as server:
        assert "larger than DEBUGINFOD_MAXSIZE" in wanted.fetch(server.url, DEBUGINFOD_MAXSIZE="1000")
        assert wanted.fetch(server.url) is True
    assert wanted.cached() == {"debuginfo": wanted.body}


def test_all_servers_are_asked_at_once_and_one_file_is_kept(wanted):
    def any_file(request):
        request.reply(200, wanted.body)

    with socket.create_server(("127.0.0.1", 0)) as silent, serving(any_file) as one:
        with serving(lambda request: request.reply(404)) as empty, serving(any_file) as other:
            urls = [f"http://127.0.0.1:{silent.getsockname()[1]}", empty.url, one.url, other.url + "/"]
            assert wanted.fetch(*urls, DEBUGINFOD_TIMEOUT="0") is True
    assert wanted.cached() == {"debuginfo": wanted.body}


@pytest.mark.parametrize("limit, said", [("TIMEOUT", "timed out"), ("MAXTIME", "longer than")])
def test_a_silent_server_is_given_up(wanted, limit, said):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert said in wanted.fetch(url, **{f"DEBUGINFOD_{limit}": "1"})


def test_a_folder_can_be_a_server(wanted, tmp_path):
    file = Path(f"served{wanted.path}")
    file.parent.mkdir(parents=True)
    file.write_bytes(wanted.body)
    assert wanted.fetch(f"file://{tmp_path}/served") is True


def test_a_miss_is_remembered_for_ten_minutes(wanted):
    with serving(lambda request: request.reply(404)) as empty, serving(wanted.answer) as server:
        assert wanted.fetch(empty.url) is not True
        assert wanted.fetch(server.url) is not True and wanted.asked_of(server) == []
        os.utime(f"cache/{wanted.id}/debuginfo", (time.time(), time.time() - 601))
        assert wanted.fetch(server.url) is True


def test_entries_that_went_unused_for_a_week_are_removed(wanted):
    files = {"cache/aa/debuginfo": 8, "cache/bb/debuginfo": 6, "cache/bb/other": 8,
             "cache/cc/executable.Xa81bQ": 8, "cache/notes/debuginfo": 8}
    for name, days in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(__file__, name)
        os.utime(name, (time.time() - days * 86400, 0))
    with serving(wanted.answer) as server:
        wanted.fetch(server.url)
    removed = [name for name in files if not Path(name).exists()]
    assert removed == ["cache/aa/debuginfo", "cache/cc/executable.Xa81bQ"]


def test_a_launched_command_keeps_its_signals(wanted):
    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    with serving(wanted.answer) as server:
        done = rootward("record", "--debuginfod", "--", *command,
                        env={**os.environ, "DEBUGINFOD_URLS": server.url})
    assert done.stdout == run(*command).stdout


def test_a_wrong_address_is_refused_without_showing_it():
    done = rootward("report", "--debuginfod", status=2, env={"DEBUGINFOD_URLS": "ftp://ann:secret@localhost"})
    assert "address 1 of DEBUGINFOD_URLS is not valid" in done.stderr and "secret" not in done.stderr
