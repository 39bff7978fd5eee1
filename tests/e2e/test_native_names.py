"""Split DWARF, each language's own spelling, folded functions, and the entry points of toolchains."""

import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, folded, needs_root, run, weight
from test_names import LIBC, code_of, describe, symbols


def names_in(binary):
    """The names of all its functions and inlined calls."""
    return {line[0] for frame in describe(Path(binary).resolve(), code_of(binary))[0] for line in frame}


def write(name, text):
    Path(name).write_text(text)
    return name


# The first unit's ranges and addresses come before those of names.cc, whose bases are then not 0.
FIRST_UNIT = """
static inline void touch(volatile int* p, int n) { while (n--) if (*p) __builtin_trap(); else *p = n; }
void first_unit(volatile int* p, int n) { touch(p, n); *p = 9; touch(p + 1, n + 1); }"""


@pytest.mark.parametrize("compiler, flags, packer", [
    ("g++", "-gdwarf-4", "dwp"), ("g++", "-gdwarf-5", None),
    ("clang++", "-gdwarf-4 -ffunction-sections", "llvm-dwp"), ("clang++", "-gdwarf-5", "llvm-dwp")])
def test_split_dwarf_gives_what_whole_dwarf_gives(tmp_path, compiler, flags, packer):
    sources = [write("first.cc", FIRST_UNIT), PROGRAMS / "names.cc"]
    for program, split in (("whole", []), ("split", ["-gsplit-dwarf"])):
        run(compiler, "-O2", *flags.split(), *split, "-c", *sources)
        run(compiler, "first.o", "names.o", "-o", program)
    addresses = code_of("whole")
    expected = describe(tmp_path / "whole", addresses)
    assert max(map(len, expected[0])) >= 4
    assert describe(tmp_path / "split", addresses) == expected

    Path("shipped").mkdir()
    program = tmp_path / shutil.move("split", "shipped")
    if packer:
        run(packer, "first.dwo", "names.dwo", "-o", "split.dwp")
    for part in Path().glob("*.dwo"):
        part.rename(f"{part}.hidden")
    frames, notes = describe(program, addresses)
    assert max(map(len, frames)) == 1 and re.search(r"of split lack their inline frames.*\.dwo", notes)

    for part in Path().glob("*.dwp" if packer else "*.hidden"):
        part.rename(Path("shipped", part.name.removesuffix(".hidden")))
    assert describe(program, addresses) == expected


def test_a_package_of_another_build_is_not_used(tmp_path):
    for name in ("old", "new"):
        write("unit.c", f"static inline void {name}(volatile int* p) {{ *p = 1; }}\n"
                        f"volatile int shared; int main(void) {{ {name}(&shared); }}")
        run("gcc", "-O2", "-gdwarf-4", "-gsplit-dwarf", "-c", "unit.c")
        if name == "old":
            run("dwp", "unit.dwo", "-o", "program.dwp")
    run("gcc", "unit.o", "-o", "program")
    assert {"old", "new"} & names_in("program") == {"new"}


FORTRAN = """
module ocean
contains
  subroutine mix(x)
    real, volatile :: x
    call stir()
  contains
    subroutine stir()
      x = x + 1
    end subroutine
  end subroutine
end module
subroutine legacy(x)
  x = 2
end subroutine
program tides
  use ocean
  call mix(x)
  call legacy(x)
end program
"""

ADA = """
with Ada.Text_IO;
procedure Tides is
   procedure Mix (X : Integer) is begin Ada.Text_IO.Put_Line (X'Image); end Mix;
   function "+" (X : Boolean) return Integer is begin return Boolean'Pos (X); end "+";
begin
   Mix (+True);
end Tides;
"""

D = """
module ocean.tides;
struct Basin { int mix(int x) const { return x + 1; } }
T twice(T)(T x) { return x + x; }
int main() { return twice(Basin().mix(1)); }
"""

OCAML = """
let ( +! ) a b = a + b + 1
let rec mix_2 n = if n = 0 then 0 else n +! mix_2 (n - 1)
let () = ignore (List.map mix_2 [1; 2])
"""

PASCAL = """
program tides;
type TBasin = class procedure Mix(n: int64); end;
var sink: int64;
procedure TBasin.Mix(n: int64); var i: int64; begin for i := 1 to n do sink := sink * 3 + i; end;
procedure Outer(n: int64); procedure Inner; begin TBasin.Create.Mix(n); end; begin Inner; end;
begin Outer(100000000); end.
"""


@pytest.mark.parametrize("file, source, command, names", [
    ("tides.f90", FORTRAN, "gfortran -g tides.f90 -o tides", "ocean::mix|ocean::mix::stir|legacy|tides"),
    ("tides.f90", FORTRAN, "gfortran tides.f90 -o tides", "ocean::mix"),
    ("tides.adb", ADA, "gnatmake -g tides.adb", 'tides|tides.mix|tides."+"'),
    ("tides.adb", ADA, "gnatmake tides.adb", 'tides|tides.mix|tides."+"'),
    ("tides.d", D, "gdc -g -shared-libphobos tides.d -o tides",
     "D main|ocean.tides.Basin.mix|ocean.tides.twice!(int).twice"),
    ("tides.ml", OCAML, "ocamlopt -g tides.ml -o tides", "Tides.+!|Tides.mix_2|List.map|Stdlib.@|caml_alloc"),
    ("tides.pas", PASCAL, "fpc -Mobjfpc -Xs- tides.pas", "TIDES.TBASIN.MIX|TIDES.OUTER.INNER|SYSTEM.MOVE"),
], ids=["fortran -g", "fortran", "ada -g", "ada", "d", "ocaml", "pascal"])
def test_names_are_spelled_as_in_the_source(file, source, command, names):
    write(file, source)
    run(*command.split())
    assert set(names.split("|")) <= names_of_functions("tides")


def names_of_functions(binary):
    starts = [extent.start for extent in symbols(binary).values()]
    return {frame[0][0] for frame in describe(Path(binary).resolve(), starts)[0]}


def test_ocaml_5_has_other_separators():
    lines = [f'"{unit}code_begin":\n.type "{unit}{name}", @function\n'
             f'"{unit}{name}": ret\n.size "{unit}{name}", 1'
             for unit, name in [("camlStdlib__List.", "map_340"), ("camlDune__exe__Main$", "$$2b$$21_7"),
                                ("camlBase__Map.", "fold__left_9")]]
    run("gcc", "-shared", "-nostdlib", write("units.s", "\n".join(lines) + "\n"), "-o", "units.so")
    assert names_of_functions("units.so") == {"List.map", "Main.+!", "Base.Map.fold__left"}


LOOKALIKES = ["__ocean_MOD_mix", "uv__io_poll", "_ada_tides", "camlTides__mix_12", "_D3", "A_$$_B"]


@pytest.mark.parametrize("command", ["gcc -shared", "gcc -shared -g", "gfortran -g tides.f90"])
def test_c_functions_that_look_like_another_languages_keep_their_names(command):
    write("tides.f90", FORTRAN.replace("ocean", "sea"))
    source = write("alike.c", "".join(f"int {name}(void) {{ return 1; }}\n" for name in LOOKALIKES))
    run(*command.split(), source, "-o", "alike")
    assert set(LOOKALIKES) <= names_of_functions("alike")


TWINS = """
extern "C" {
int first(volatile int* p) { return *p + 1; }
int second(volatile int* p) { return *p + 1; }
int only(volatile int* p) { return *p + 2; }
int __library_only(volatile int*) __attribute__((alias("only")));
int old_name(volatile int*) __attribute__((weak, alias("only")));
}
template <class T> T get(volatile T* p) { return *p + 3; }
struct Box { Box(); int size; };
Box::Box() : size(7) {}
int main() {
  int a = 0; unsigned b = 0;
  return first(&a) + second(&a) + only(&a) + get(&a) + get(&b) + Box().size;
}
"""


@pytest.mark.parametrize("linker, flags", [
    ("gold", ""), ("lld", ""), ("lld", "-g"),
    ("mold", "-g -Dold_name=__old_name")])  # mold makes weak symbols global.
def test_folded_functions_are_marked_and_aliases_are_not(tmp_path, linker, flags):
    run("clang++", "-O1", "-fno-inline", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all",
        *flags.split(), write("twins.cc", TWINS), "-o", "twins")
    extents = symbols("twins")
    assert extents["first"] == extents["second"]
    frames, notes = describe(tmp_path / "twins", [extents[name].start for name in (
        "second", "_Z3getIjET_PVS0_", "only", "_ZN3BoxC1Ev")])
    names = [set(re.split(r" \[folded with |\]", frame[0][0])) - {""} for frame in frames]
    assert names == [{"first", "second"}, {"get<int>", "get<unsigned int>"}, {"only"}, {"Box::Box"}]
    assert "Functions of twins with identical code were folded" in notes


SAME_CODE = """volatile long sum;
#define SAME(head, type) __attribute__((noinline)) head(type n) { while (n--) sum += n; }
"""


@pytest.mark.parametrize("command, source, names", [
    ("gcc -g -xc", "SAME(static void pack, long) SAME(static void check, long)", {"pack", "check"}),
    ("gcc -xc", "SAME(static void pack, long) SAME(void check, long)", {"pack", "check"}),
    ("g++ -ffunction-sections -fuse-ld=gold -Wl,--icf=all -xc++",
     "SAME(void put, long) SAME(void put, long long)\n#define pack put\n#define check(n) put(1LL * n)\n",
     {"put(long)", "put(long long)"})], ids=["statics", "static and global", "overloads"])
def test_folded_statics_and_overloads_are_marked(command, source, names):
    main = "int main(int count, char** words) { pack(1L * count); check(count); return 0; }"
    run(*command.split(), "-O2", write("same", SAME_CODE + source + main), "-o", "program")
    marked = [name for name in names_in("program") if "folded" in name]
    assert [set(re.split(r" \[folded with |\]", name)) - {""} for name in marked] == [names]


def test_no_alias_of_the_c_library_is_marked():
    starts = sorted({extent.start for extent in symbols(LIBC, "-D").values()})
    assert not [frame[0][0] for frame in describe(LIBC, starts)[0] if "folded" in frame[0][0]]


WORK = """
__attribute__((noipa)) void inner(void) { for (volatile long i = 0; i < 50000000; i++); }
__attribute__((noipa)) void work(void) { inner(); inner(); __asm__(""); }
__attribute__((noipa, noreturn)) void run(void) { work(); __asm__("syscall" :: "a"(60), "D"(0)); for (;;); }
"""
EXIT = "mov $60, %eax; xor %edi, %edi; syscall"
ENTRIES = {
    "assembly": f"_start: pop %rdi; and $-16, %rsp; again: call work; {EXIT}",
    "in C's way": f"_start: xor %ebp, %ebp; call next; {EXIT}; next: push %rax; call work; pop %rax; ret",
    "by a jump": "_start: jmp run",
    "with tables": f"_start: .cfi_startproc; call work; {EXIT}; .cfi_endproc",
}


@needs_root
@pytest.mark.parametrize("entry, flags, depth", [
    ("assembly", "-static", 3), ("assembly", "-pie -s", 3), ("in C's way", "-static -s", 4),
    ("by a jump", "-static-pie", 3), ("with tables", "-static", 3)])
def test_a_hand_written_entry_is_a_root(record, entry, flags, depth):
    run("gcc", "-O2", "-nostdlib", *flags.split(), write("start.s", f".globl _start; {ENTRIES[entry]}\n"),
        write("work.c", WORK), "-o", "program")
    stacks = folded(record("-e", "cpu-clock:u", "--", "./program"))
    assert not any("truncated" in stack[1] for stack in stacks)
    assert len(max(stacks, key=stacks.get)) == 1 + depth


@needs_root
@pytest.mark.parametrize("command", [
    "fpc -Mobjfpc -O2 tides.pas", "musl-gcc -O2 -static -s main.c -o tides", "musl-gcc -O2 main.c -o tides"])
def test_other_toolchains_entries_are_roots(record, command):
    write("tides.pas", PASCAL)
    write("main.c", WORK + "int main(void) { work(); return 0; }")
    run(*command.split())
    stacks = folded(record("-e", "cpu-clock:u", "--", "./tides"))
    busiest = max(stacks, key=stacks.get)
    assert "truncated" not in busiest[1] and len(busiest) > 4
    assert weight(stacks, lambda stack: stack[:4] == busiest[:4]) > weight(stacks) / 2
