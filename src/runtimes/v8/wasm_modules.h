// Finds the WebAssembly function that was compiled to an address.
//
// That code and its records lie outside the heap, in a C++ object called NativeModule that no constant
// describes. So its parts are known by what they point to: a record of code starts with the address of its
// NativeModule, and the module's bytes with a magic number. A module never uses an address twice, and it dies
// only in a full collection.
#pragma once

#include "runtimes/v8/code.h"
#include "runtimes/v8/wasm_names.h"

namespace rootward::v8 {

class WasmModules {
 public:
  explicit WasmModules(Heap& heap) : heap_(heap) {}

  // `instance` is what the frame runs in.
  std::optional<Code> find(u64 address, Tagged instance);

  u64 bytes_kept() const;

 private:
  // A WasmCode.
  struct Record {
    u64 address = 0;
    u64 start = 0;
    u32 size = 0;
    u32 function = 0;
  };

  struct Module {
    u64 address = 0;
    Tagged script_id = 0;  // A later module may get all the same addresses, but never this.
    u32 size_field = 0;    // Offsets in a record.
    u32 function_field = 0;
    std::string url{};
    WasmNames names{};
    std::vector<Record> unsorted{};  // A copy of V8's list, as far as we have been through it.
  };

  u64 word(u64 address) { return heap_.field(address + 1, 0); }
  std::vector<u64> words(u64 address, u64 count);

  Object field_of_type(Tagged object, u32 type);
  Module* module_of(Tagged instance);
  bool read_jump_table(u64 address, Module& module);
  Record read_record(const Module& module, u64 address);
  Record search_tree(const Module& module, u64 root, u64 address);
  Record search_list(Module& module, u64 begin, u64 end, u64 address);

  Heap& heap_;
  std::deque<Module> modules_;  // The newest comes first.
};

}  // namespace rootward::v8
