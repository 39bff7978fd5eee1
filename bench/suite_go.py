"""Go, stripped and not. The peers follow frame pointers, and have no names for a stripped
program, so none of its stacks can be told to be whole.

The slowdown is that of parsing Go source. Every frame outside the kernel counts towards the share with names.
"""

import subprocess

import large_files
import toolbox
import workloads
from measure import WORK, measure
from runtime_rows import DEPTH, depth_row, whole_row
from slowdown import slowdown_row

RECURSION = f"""package main

var sink int

//go:noinline
func atBottom() {{ for i := 0; i < 1e9; i++ {{ sink += i }} }}

//go:noinline
func recurse(depth int) {{
    if depth == 1 {{ atBottom() }} else {{ recurse(depth - 1) }}
    sink++
}}

func main() {{ recurse({DEPTH}) }}
"""

FIXED_WORK = """package main

import ("fmt"; "go/parser"; "go/token"; "os"; "runtime"; "syscall")

func seconds() float64 {
    var usage syscall.Rusage
    syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
    return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func main() {
    runtime.GOMAXPROCS(1)
    source, _ := os.ReadFile(os.Args[1])
    start := seconds()
    for round := 0; round < 1000; round++ { parser.ParseFile(token.NewFileSet(), "", source, 0) }
    fmt.Println(seconds() - start)
}
"""


def build(name: str, text: str, *flags: str) -> list[str]:
    measure(["env", f"GOCACHE={toolbox.CACHE / 'go'}", "GOTOOLCHAIN=local", toolbox.conda("go") / "go",
             "build", *flags, "-o", name, workloads.source(f"{name}.go", text)])
    return [str(WORK / name)]


def run() -> None:
    tools = toolbox.conda("go")
    sources = subprocess.check_output([tools / "go", "env", "GOROOT"], text=True).strip() + "/src"
    strip = "-ldflags=-s -w"
    for title, flag in (("Go", "-ldflags="), ("Go, stripped", strip)):
        program = build("recursion", RECURSION, flag)
        depth_row(title, program, "main.recurse", "main.atBottom", call_graph="fp")
    formatted = [f"{sources}/{name}" for name in ("encoding", "crypto", "net")]
    commands = {"go": build("nested", large_files.GO_PROGRAM),
                "gostrip": build("stripped", large_files.GO_PROGRAM, strip),
                "gofmt": [str(tools / "gofmt"), "-l", *formatted]}
    for name, command in commands.items():
        whole_row(name, command, call_graph="fp", managed_suffix="")
    slowdown_row("Go", [*build("parse", FIXED_WORK), f"{sources}/net/http/server.go"])
