// Where V8's builtins lie: the code that V8's own compiler made when V8 was built.
#pragma once

#include "base/hash_map.h"
#include "runtimes/runtime.h"

namespace rootward::v8 {

// As linked.
struct BuiltinRange {
  u64 start = 0;
  u64 size = 0;
};
BuiltinRange find_builtins(const ElfFile& elf);

// So that compiled code can reach them with short calls, V8 may map them a
// second time beside it or, where that fails (as on overlayfs), copy them there.
class Builtins {
 public:
  Builtins(MappedBinary mapped, BuiltinRange range, Host& host)
      : mapped_(std::move(mapped)), range_(range), host_(host) {}

  // Where an address of the process was linked, if it is a builtin's.
  std::optional<u64> linked_address(u64 address);

  // The address at which the first mapping has it.
  u64 original_address(u64 linked) const { return linked + mapped_.bias; }

  // Empty outside the builtins.
  Bytes code_at(u64 linked) const {
    return holds(linked) ? mapped_.binary->elf()->bytes_at(linked) : Bytes{};
  }

 private:
  bool holds(u64 linked) const { return linked - range_.start < range_.size; }
  void look_for_copy(u64 page);

  MappedBinary mapped_;
  BuiltinRange range_;
  Host& host_;
  std::optional<u64> copy_bias_;
  HashMap<u64, bool> examined_pages_;
};

}  // namespace rootward::v8
