// What the machine code of the runtime's own functions shows: offsets and addresses that change from
// release to release, and for which a stripped program has no symbols.
#pragma once

#include "binary/elf_file.h"
#include "runtimes/go/pclntab.h"
#include "runtimes/go/plan.h"

namespace rootward::go {

struct RuntimeCode {
  struct Piece {
    u64 address = 0;  // As linked.
    Bytes bytes;
  };

  RuntimeCode(const ElfFile& elf, const Pclntab& table);

  Piece systemstack, nanotime, gogo, load_g, set_labels, all_goroutines, each_goroutine, make_goroutine;
  bool has_cgo = false;
};

// With addresses as linked. Nothing if the code has a shape that we do not know.
std::optional<go_plan> x86_64_plan(const RuntimeCode& code);
std::optional<go_plan> aarch64_plan(const RuntimeCode& code);

// The offset of g.labels; 0 if the program cannot set any.
u64 labels_offset(Arch arch, const RuntimeCode& code);

// The addresses of the data that the code refers to, as linked and in order.
std::vector<u64> data_addresses(Arch arch, const RuntimeCode::Piece& code);

}  // namespace rootward::go
