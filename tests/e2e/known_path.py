"""What tests/programs/known_path.c does, worked out independently."""

from harness import weight


def expected_path(depth, number=0, alike=False):
    frames = ["main", f"enter_{number % 2}", "left"]
    state = 0 if alike else number
    for _ in range(depth - 1):
        state = (state * 1103515245 + 12345) % 2**32
        frames.append("left" if state >> 16 & 1 else "right")
    return (*frames, "spin")


def is_marked(stack):
    return stack[1].startswith("[truncated: ")


def from_main(stack):
    """The frames from main to spin; empty unless the stack has both, and starts at _start."""
    if "main" not in stack or "spin" not in stack or stack[1] != "_start":
        return ()
    return stack[stack.index("main"):stack.index("spin") + 1]


def exact_share(stacks, depth):
    """Of the samples in spin, the share whose every frame is right."""
    path = expected_path(depth)
    in_spin = weight(stacks, lambda stack: "spin" in stack)
    assert in_spin > 0
    return weight(stacks, lambda stack: from_main(stack) == path) / in_spin
