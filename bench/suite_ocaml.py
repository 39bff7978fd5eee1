"""OCaml 5's own compiler, on a module of its standard library. Our figures are of five runs together."""

import shutil

import toolbox
from measure import WORK
from runtime_rows import whole_row


def run() -> None:
    tools = toolbox.conda("ocaml5")
    library = tools.parent / "lib" / "ocaml"
    shutil.copy(library / "camlinternalFormat.ml", WORK / "formats.ml")
    command = ["env", f"PATH={tools}:/usr/bin", f"OCAMLLIB={library}", "ocamlopt.opt", "-w", "-a", "-c",
               "formats.ml"]
    whole_row("ocamlopt 5", command, managed_suffix="", runs=5)
