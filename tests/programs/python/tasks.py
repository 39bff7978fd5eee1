"""asyncio tasks that await each other in every way. Prints the stacks that they have by their own account."""

import asyncio
import gc
import inspect
import json
import os
import sys
import time
import traceback

from stacks import busy, describe, spin

PARENTS = {}  # The task that is meant to await each task.


def awaited_frames(awaitable):
    """Innermost first."""
    frames = []
    while awaitable is not None:
        if type(awaitable).__name__ in ("async_generator_asend", "coroutine_wrapper"):
            awaitable = gc.get_referents(awaitable)[0]
        names = (("cr_frame", "cr_await") if inspect.iscoroutine(awaitable) else
                 ("ag_frame", "ag_await") if inspect.isasyncgen(awaitable) else ("gi_frame", "gi_yieldfrom"))
        frame, awaitable = (getattr(awaitable, name, None) for name in names)
        frames += [describe(frame, frame.f_lineno)] if frame else []
    return frames[::-1]


def say(frames):
    os.write(1, json.dumps(frames).encode() + b"\n")


def bottom():
    task = asyncio.current_task()
    oldest = task.get_coro().cr_frame
    callers = []
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        callers.append(describe(frame, line))
        while frame is oldest and task in PARENTS:
            task = PARENTS[task]
            callers += awaited_frames(task.get_coro())
    say(callers)
    busy(spin, 0.1)


def child(coroutine):
    task = asyncio.ensure_future(coroutine)
    PARENTS[task] = asyncio.current_task()
    return task


async def leaf():
    await asyncio.sleep(0.001)
    sorted([0], key=lambda _: bottom())


async def direct():
    await child(leaf())


async def gathered():
    await asyncio.gather(asyncio.sleep(0), child(leaf()))


async def waited():
    await asyncio.wait([child(leaf())])


async def timed():
    await asyncio.wait_for(child(leaf()), 600)


async def shielded():
    await asyncio.shield(asyncio.gather(child(leaf())))


async def grouped():
    async with asyncio.TaskGroup() as group:
        PARENTS[group.create_task(leaf())] = asyncio.current_task()


async def second_callback():
    task = child(leaf())
    task.add_done_callback(lambda _: None)
    await task


async def through_wrappers():
    class Later:
        def __await__(self):
            yield from direct().__await__()

    async def items():
        yield await Later()

    async for _ in items():
        pass


async def not_awaited():
    """Its callback has the name of gather's and holds a future, but that is not why this task waits."""
    def _done_callback(_):
        return unrelated

    unrelated = asyncio.get_running_loop().create_future()
    task = asyncio.ensure_future(leaf())
    task.add_done_callback(_done_callback)
    task.add_done_callback(lambda _: unrelated.set_result(None))
    await unrelated


async def recurse(depth):
    """Every tenth call is a task of its own."""
    await (leaf() if depth == 1 else child(recurse(depth - 1)) if depth % 10 == 0 else recurse(depth - 1))


async def deep():
    await recurse(1500)


async def running():
    for place in (direct, gathered, waited, timed, shielded, second_callback, through_wrappers, not_awaited,
                  deep, grouped if sys.version_info >= (3, 11) else direct):
        await child(place())


async def nest(depth, event):
    await (event.wait() if depth == 1 else nest(depth - 1, event))


async def sleeper():
    await asyncio.sleep(600)


async def abandoned():
    await asyncio.sleep(600)


def abandon_a_loop():
    loop = asyncio.new_event_loop()
    task = loop.create_task(abandoned())
    loop.run_until_complete(asyncio.sleep(0))
    return task


async def waiting():
    """Only its own tasks wait: not those of a stopped loop, nor their copies in a forked child."""
    event = asyncio.Event()
    tasks = [asyncio.ensure_future(each) for each in (nest(1500, event), *(sleeper() for _ in range(20)))]
    await asyncio.sleep(0)
    for task in tasks[:2]:
        say(awaited_frames(task.get_coro()))
    for _ in range(3):
        if os.fork() == 0:
            time.sleep(1)
            os._exit(0)
    await asyncio.sleep(float(os.environ.get("WAITING_SECONDS", 1)))
    os._exit(0)


if __name__ == "__main__":
    sys.setrecursionlimit(100000)
    if "uvloop" in sys.argv:
        import uvloop
        uvloop.install()
    if "forked" in sys.argv and os.fork() != 0:
        sys.exit(os.wait()[1])
    kept = abandon_a_loop() if "waiting" in sys.argv else None
    asyncio.run(globals()[sys.argv[1]]())
