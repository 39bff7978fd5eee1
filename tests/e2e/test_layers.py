"""The build's check that a folder includes only earlier layers, and none of its peers."""

from pathlib import Path

import pytest
from harness import ROOT, run


@pytest.mark.parametrize("file,included,fault", [
    ("sinks/file/a.cc", '"base/text.h"', None), ("sinks/file/a.cc", '"sinks/sink.h"', None),
    ("sinks/file/a.cc", '"sinks/file/a.h"', None), ("sinks/list.cc", '"sinks/file/a.h"', None),
    ("sinks/file/a.cc", "<sys/stat.h>", None), ("sinks/file/a.cc", '"runtimes/go/a.h"', None),
    ("base/a.h", '"sinks/sink.h"', "'sinks' is a later layer than 'base'"),
    ("base/bpf/a.c", "<sinks/sink.h>", "later layer"), ("base/a.h", '"../sinks/sink.h"', "path from src"),
    ("sinks/file/a.cc", '"sinks/push/a.h"', "sinks/file/ and sinks/push/ are peers"),
    ("stray/a.cc", "<vector>", "in no layer")])
def test_includes(tmp_path, file, included, fault):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(f"#include {included}\n")
    done = run("cmake", f"-DSOURCES={tmp_path}", "-DLAYERS=base;runtimes;sinks", "-P",
               ROOT / "cmake/CheckLayers.cmake", status=1 if fault else 0)
    assert not fault or (f"src/{file}" in done.stderr and fault in done.stderr)
