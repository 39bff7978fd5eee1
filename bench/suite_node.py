"""Node 20 and 24. Rootward gets no flags; the peers get the two that name JavaScript frames.

The slowdown is measured without those flags, on JSON and string work after a warm-up, in the process's own
CPU seconds. tsc is brief, so our figures for it are of five runs together.
"""

import contextlib
import http.client
import threading
from collections.abc import Iterator
from pathlib import Path

import toolbox
import workloads
from measure import WORK
from runtime_rows import DEPTH, depth_row, whole_row
from slowdown import slowdown_row

PEER_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]

RECURSION = f"""let sink = 0;
function atBottom() {{ for (let i = 0; i < 1e8; i++) sink = (sink + i) % 1000003; }}
function recurse(depth) {{ if (depth === 1) atBottom(); else recurse(depth - 1); sink++; }}
recurse({DEPTH});
"""

FIXED_WORK = """function visit(node) {
  return typeof node === 'object' ? Object.values(node).reduce((sum, child) => sum + visit(child), 0) : 1;
}
function work(rounds) {
  let tree = 'leaf';
  for (let level = 0; level < 8; level++) tree = { left: tree, right: tree, name: `level ${level}` };
  while (rounds-- > 0) visit(JSON.parse(JSON.stringify(tree).replace(/level/g, 'floor')));
}
work(200);
const start = process.cpuUsage();
work(12000);
const used = process.cpuUsage(start);
console.log((used.user + used.system) / 1e6);
"""

# Its arguments are Express's folder, and a file into which it writes its port.
SERVER = """const express = require(process.argv[2]);
const app = express().use(express.json());
let left = 15000;
app.post('/users/:id', (request, response) => {
  response.json({ id: request.params.id, query: request.query, body: request.body });
  if (--left === 0) process.exit();
});
const server = app.listen(0, '127.0.0.1',
  () => require('fs').writeFileSync(process.argv[3], String(server.address().port)));
"""


@contextlib.contextmanager
def requests_to(port_file: Path) -> Iterator[None]:
    """Keeps each server busy that writes its port into the file."""
    done = threading.Event()

    def send() -> None:
        while not done.wait(0.05):
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
                connection = http.client.HTTPConnection("127.0.0.1", int(port_file.read_text()))
                port_file.unlink()
                while True:
                    connection.request("POST", "/users/7?sort=name&page[size]=20", b'{"tags": ["a", "b"]}',
                                       {"Content-Type": "application/json"})
                    connection.getresponse().read()

    port_file.unlink(missing_ok=True)
    client = threading.Thread(target=send, daemon=True)
    client.start()
    try:
        yield
    finally:
        done.set()


def remove_what_the_peers_left() -> None:
    for log in WORK.glob("isolate-*-v8.log"):
        Path(f"/tmp/perf-{log.name.split('-')[2]}.map").unlink(missing_ok=True)
        log.unlink()


def run() -> None:
    typescript = toolbox.npm("typescript@5.4") / "lib"
    title = workloads.source("title.ts", "export const size: number = document.title.length;\n")
    tsc = [str(typescript / "tsc.js"), "--noEmit", "--lib", "es2020,dom", title,
           str(typescript / "typescript.d.ts")]
    recursion = workloads.source("recursion.js", RECURSION)
    port_file = WORK / "express.port"
    express = [workloads.source("server.js", SERVER), str(toolbox.npm("express@4.21.2")), str(port_file)]
    for name, node in (("Node 20", "node"), ("Node 24", str(toolbox.conda("node24") / "node"))):
        depth_row(name, [node, recursion], "recurse", "atBottom", [node, *PEER_FLAGS, recursion])
        whole_row(f"tsc on {name}", [node, *tsc], [node, *PEER_FLAGS, *tsc], runs=5)
        with requests_to(port_file):
            whole_row(f"Express on {name}", [node, *express], [node, *PEER_FLAGS, *express])
    remove_what_the_peers_left()
    slowdown_row("Node 20", ["node", workloads.source("fixed_work.js", FIXED_WORK)])
