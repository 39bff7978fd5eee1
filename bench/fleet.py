"""fleet.py SECONDS PROGRAM JAVA...: 200 processes like those of a quiet server.

PROGRAM is tests/programs/known_path.c, built, and JAVA a command that runs a JVM's share. There are 160
shells that start a stock program now and then, 32 Python processes, 6 of Node and 2 JVMs. It prints a line
once all have started.
"""

import os
import signal
import subprocess
import sys
import time

SHELL = """while sleep $((10 + $1 % 20)); do
  case $(($1 % 4)) in
    0) "$0" $((50 + $1)) 0.01 2;;
    1) ls -l /usr/bin | sort | gzip;;
    2) sqlite3 :memory: 'with recursive n(i) as (values (1) union all select i + 1 from n where i < 50000)
                         select sum(i) from n';;
    3) awk 'BEGIN { for (i = 0; i < 200000; i++) sum += i }';;
  esac
done >/dev/null"""

PYTHON = """import json, random, time
tree = 0
for level in range(100):
    tree = {"child": [tree, level]}
while not time.sleep(random.random() * 2):
    for _ in range(20):
        json.loads(json.dumps(tree))
"""

NODE = """function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
setInterval(() => JSON.stringify(Array.from({length: 20}, (_, n) => ({n, fib: fib(n + 6)}))), 500)"""


def main() -> None:
    seconds, program, *java = sys.argv[1:]
    commands = [*(["sh", "-c", SHELL, program, str(number)] for number in range(160)),
                *[["/usr/bin/python3", "-c", PYTHON]] * 32, *[["node", "-e", NODE]] * 6, *[java] * 2]
    children = [subprocess.Popen(command, process_group=0) for command in commands]
    try:
        time.sleep(5)
        print("started", flush=True)
        time.sleep(float(seconds))
    finally:
        for child in children:
            os.killpg(child.pid, signal.SIGTERM)
            child.wait()


if __name__ == "__main__":
    main()
