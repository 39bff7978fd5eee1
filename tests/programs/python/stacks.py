"""Spends its time in the places that its arguments name."""

import asyncio
import ctypes
import json
import os
import sys
import threading
import time
import traceback
import zlib

NOISE = os.urandom(1 << 16)


def spin():
    for _ in range(20000):
        pass


def compress():
    zlib.compress(NOISE)  # It lets go of the GIL.


def describe(frame, line):
    code = frame.f_code
    return getattr(code, "co_qualname", code.co_name), code.co_filename, line


def bottom(work=spin, seconds=0.1):
    """Prints its callers, innermost first, as the interpreter sees them, and then keeps busy."""
    frames = traceback.walk_stack(sys._getframe(1))
    callers = [describe(frame, line) for frame, line in frames]
    os.write(1, json.dumps(callers).encode() + b"\n")
    busy(work, seconds)
    return 0


def busy(work, seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        work()


def recurse(depth, then=bottom):
    return then() if depth == 1 else recurse(depth - 1, then)


def deep():
    recurse(1500)


def deeper():
    recurse(30000)


def generators():
    def inner():
        yield bottom()

    def outer():
        yield from inner()

    sum(outer())


def thrown():
    def inner():
        try:
            yield
        except KeyError:
            yield bottom()

    def outer():
        yield from inner()

    if sys.version_info[:2] == (3, 9):  # It loses the callers, also for traceback.
        return bottom()
    generator = outer()
    next(generator)
    generator.throw(KeyError)


def coroutines():
    async def inner():
        await asyncio.sleep(0)
        bottom()

    async def outer():
        await inner()

    asyncio.run(outer())


def callbacks():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(left, right):
        return recurse(3)

    def key(item):
        return ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)

    sorted([0], key=key)


class Größe:
    def __init__(self, is_last):
        if is_last:
            self.測る()

    def 測る(self):
        bottom()


def classes():
    for count in range(100):  # Enough for the call to be specialised.
        Größe(count == 99)


def without_gil():
    bottom(compress)


def with_gil():
    bottom(spin)


def threads():
    started = [threading.Thread(target=target) for target in (without_gil, with_gil)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def forked():
    if os.fork() == 0:
        bottom()
        os._exit(0)
    os.wait()


def even():
    busy(spin, 0.002)


def odd():
    busy(spin, 0.002)


def reuse():
    """Each function is freed at once, and the next takes its memory. Its name says which it calls."""
    template = (lambda then: then()).__code__
    for count in range(100):
        name = f"made_{count:03}"
        names = {"co_name": name, "co_qualname": name} if sys.version_info >= (3, 11) else {"co_name": name}
        type(reuse)(template.replace(**names), {})(odd if count % 2 else even)
        del name, names


def reuse_file():
    """The same, where only the names of their files differ."""
    template = (lambda then: then()).__code__
    for count in range(100):
        type(reuse)(template.replace(co_filename=f"made_{count:03}"), {})(odd if count % 2 else even)


def greenlets():
    import greenlet

    def resumed():
        main.switch()
        recurse(1500)

    def nested():
        greenlet.greenlet(generators).switch()

    main = greenlet.getcurrent()
    waiting = greenlet.greenlet(resumed)
    recurse(30, waiting.switch)  # Nothing of these frames is left when it goes on.
    greenlet.greenlet(nested).switch()
    waiting.switch()
    bottom()


def switches():
    import greenlet

    def ping():
        while True:
            main.switch()

    def pong():
        while True:
            sorted([0], key=main.switch)

    main = greenlet.getcurrent()
    first, second = greenlet.greenlet(ping), greenlet.greenlet(pong)
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        for _ in range(1000):
            first.switch()
            second.switch()


def subinterpreter():
    import _xxsubinterpreters as interpreters
    interpreters.run_string(interpreters.create(), "import zlib; zlib.compress(bytes(1 << 25))")


def wait():
    recurse(20, lambda: bottom(seconds=60))


if __name__ == "__main__":
    sys.setrecursionlimit(100000)
    for place in sys.argv[1:]:
        globals()[place]()
