"""CPython, with no flag for Rootward, and -X perf for the peers where the interpreter has it.

The slowdown is that of parsing and copying syntax trees some 40 Python frames deep. The servers are
attached to while wrk loads them over loopback.
"""

import os
import socket
import subprocess
import urllib.request

import toolbox
import workloads
from measure import ROOTWARD, WORK, Command, info, measure, row, whole_percent
from runtime_rows import DEPTH, OURS, depth_row, whole_row
from slowdown import slowdown_row

RECURSION = f"""import sys, time
def at_bottom():
    while time.process_time() < 1:
        sum(range(1000))
def recurse(depth):
    return at_bottom() if depth == 1 else recurse(depth - 1)
sys.setrecursionlimit(10000)
recurse({DEPTH})
"""

# Distinct functions cost more to capture than a recursion.
FIXED_WORK = """import argparse, ast, copy, time
with open(argparse.__file__) as module:
    source = module.read()
def level0():
    start = time.process_time()
    for _ in range(25):
        ast.dump(copy.deepcopy(ast.parse(source)))
    print(time.process_time() - start)
for level in range(1, 21):
    exec(f"def level{level}(): level{level - 1}()")
level20()
"""

API = """import asyncio, fastapi, pydantic
app = fastapi.FastAPI()
class Item(pydantic.BaseModel):
    id: int
    name: str
async def fetch():
    await asyncio.sleep(0.002)
    return [Item(id=number, name=str(number)) for number in range(20)]
@app.get("/items")
async def items() -> list[list[Item]]:
    return await asyncio.gather(fetch(), fetch(), fetch())
"""

# FD stands for the listening socket.
SERVERS = {
    "Django, gunicorn sync": ("gunicorn -w 2 -b fd://FD project.wsgi", "/admin/login/"),
    "Django, gunicorn gevent": ("gunicorn -w 2 -k gevent -b fd://FD project.wsgi", "/admin/login/"),
    "FastAPI, uvicorn": ("uvicorn --no-access-log --loop asyncio --fd FD api:app", "/items"),
    "FastAPI, uvicorn with uvloop": ("uvicorn --no-access-log --loop uvloop --fd FD api:app", "/items"),
}


def whole_and_named_percent() -> float:
    text = OURS.with_suffix(".folded")
    measure([ROOTWARD, "export", OURS, "--format", "folded"], stdout=text)
    lines = [line.rpartition(" ") for line in text.read_text().splitlines()]
    unnamed = sum(float(count) for stack, _, count in lines
                  if "[unknown]" in stack and "[truncated" not in stack)
    return whole_percent(info(OURS)) - 100 * unnamed / sum(float(count) for _, _, count in lines)


def server_rows(version: str, python: str) -> None:
    packages = toolbox.pypi("django fastapi gevent gunicorn httptools packaging uvicorn uvloop", version)
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    folder = WORK / f"django-{version}"
    if not folder.exists():
        folder.mkdir()
        subprocess.run([python, "-m", "django", "startproject", "project", folder], env=environment,
                       check=True)
    (folder / "api.py").write_text(API)
    for title, (command, path) in SERVERS.items():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            words = command.replace("FD", str(listener.fileno())).split()
            with subprocess.Popen([python, "-m", *words, "--log-level", "error"], cwd=folder, env=environment,
                                  pass_fds=[listener.fileno()]) as server:
                listener.close()
                try:
                    urllib.request.urlopen(url, timeout=120).close()
                    measure([ROOTWARD, "record", "-F", 999, "-o", OURS, "-p", server.pid, "--",
                             "wrk", "-t1", "-c16", "-d8s", url])
                finally:
                    server.terminate()
        share = whole_and_named_percent()
        row(f"{title}, Python {version}: whole and named, of {info(OURS)['samples']:,.0f}", f"{share:.2f}%",
            "", "99.5%", share >= 99.5)


def with_trampolines(command: list[str]) -> list[str]:
    return ["env", "PYTHONPERFSUPPORT=1", *command]


def run() -> None:
    pythons = {"3.11": "/usr/bin/python3"}
    for version in ("3.8", "3.10", "3.12", "3.13", "3.14", "3.14t", "3.15"):
        pythons[version] = str(toolbox.conda(f"python{version}") / "python3")
    for version, python in pythons.items():
        command = [python, workloads.source("recursion.py", RECURSION)]
        depth_row(f"Python {version}", command, "recurse", "at_bottom", with_trampolines(command))
    for name in ("py311", "py313"):
        whole_row(name, workloads.command(name), with_trampolines(workloads.command(name)))
    for version in ("3.11", "3.13"):
        server_rows(version, pythons[version])
        slowdown_row(f"Python {version}", [pythons[version], workloads.source("fixed_work.py", FIXED_WORK)])
    # py-spy stops the program at each sample, which only wall time shows. It falls behind at 999 Hz.
    spy: Command = [toolbox.conda("py-spy") / "py-spy", "record", "--native", "--subprocesses", "-r", 99,
                    "-o", "py-spy.svg", "--"]
    timed = workloads.source("timed_work.py", FIXED_WORK.replace("process_time", "perf_counter"))
    slowdown_row("Python 3.11, wall time", [pythons["3.11"], timed], 99, ("py-spy --native", spy))
