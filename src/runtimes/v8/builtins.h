// Where V8's builtins lie: the code that V8's own compiler made when V8 was built.
#pragma once

#include "base/hash_map.h"
#include "runtimes/runtime.h"

namespace rootward::v8 {

// So that compiled code can reach them with short calls, V8 may map them a
// second time beside it or, where that fails (as on overlayfs), copy them there.
class Builtins {
 public:
  Builtins(MappedBinary mapped, Host& host);

  // Where an address of the process was linked, if it is a builtin's.
  std::optional<u64> linked_address(u64 address);

  // The address at which the first mapping has it.
  u64 original_address(u64 linked) const { return linked + mapped_.bias; }

  // Empty outside the builtins.
  Bytes code_at(u64 linked) const {
    return holds(linked) ? mapped_.binary->elf()->bytes_at(linked) : Bytes{};
  }

 private:
  bool holds(u64 linked) const { return linked - start_ < size_; }
  void look_for_copy(u64 page);

  MappedBinary mapped_;
  Host& host_;
  u64 start_ = 0;
  u64 size_ = 0;
  std::optional<u64> copy_bias_;
  HashMap<u64, bool> examined_pages_;
};

}  // namespace rootward::v8
