"""uretprobe events neither crash a program nor miss its calls in silence."""

import json
import os

from harness import folded, needs_root, rootward

pytestmark = needs_root


def trace(program, function, *arguments, **options):
    event = f"uretprobe:{program}:{function}/args=l,returns=l/"
    done = rootward("trace", "--json", "--stack", "-e", event, "--", program, *arguments, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_an_exception_passes_a_probed_function(compiled):
    hits, messages = trace(compiled("returns.cc"), "may_throw", "throw")
    assert [(hit["args"]["arg0"], hit["result"]) for hit in hits] == [(6, 7), (6, 7)]
    assert [frame["function"] for frame in hits[0]["stack"]][:2] == ["may_throw", "main"]
    assert "truncated" not in hits[0] and "may be missing" not in messages

    hits, messages = trace(compiled("returns.cc"), "throws_in_tail", "throw")
    assert "throws_in_tail: those that end in a tail call" in messages


def test_calls_are_seen_at_any_depth(compiled):
    hits, _ = trace(compiled("returns.cc"), "nest", "deep")
    assert [hit["result"] for hit in hits] == list(range(1, 102))


def test_tail_calls_are_seen_where_the_kernels_return_probe_is_safe(compiled, record):
    program = compiled("planted_return.c")
    hits, messages = trace(program, "sometimes_jumps")
    assert [hit["result"] for hit in hits] == [-3, 7] and messages.startswith("planted\n")
    recording = record("-e", f"cpu-clock,uretprobe:{program}:sometimes_jumps", "--", program, "stay")
    inside = [stack for stack in folded(recording, "--event", "cpu-clock") if "sometimes_jumps" in stack]
    assert inside and all(stack[1] == "_start" and "main" in stack for stack in inside)


def test_no_return_probe_is_placed_where_seccomp_could_deny_its_system_call(compiled):
    environment = {**os.environ, "LD_PRELOAD": str(compiled("filtered_uretprobe.c", "-shared", "-fPIC")),
                   "ASAN_OPTIONS": "verify_asan_link_order=0"}
    hits, messages = trace(compiled("planted_return.c"), "sometimes_jumps", env=environment)
    assert messages.startswith("own\n") and "under seccomp on this kernel" in messages
    assert [(hit["args"]["arg0"], hit["result"]) for hit in hits] == [(6, 7)]
