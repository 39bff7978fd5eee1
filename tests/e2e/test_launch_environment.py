"""A launched program gets exactly the environment that we were given."""

import pytest
from harness import needs_root, rootward

GIVEN = {"PATH": "/usr/bin:/bin", "NODE_OPTIONS": "--no-warnings", "EMPTY": ""}


@needs_root
@pytest.mark.parametrize("options", [[], ["--off-cpu"], ["--call-graph", "dwarf"], ["--call-graph", "fp"],
                                     ["--call-graph", "ptrace"]], ids=" ".join)
def test_the_environment_is_the_one_that_was_given(options):
    printed = rootward("record", *options, "--", "env", env=GIVEN).stdout
    assert printed.splitlines() == [f"{name}={value}" for name, value in GIVEN.items()]
