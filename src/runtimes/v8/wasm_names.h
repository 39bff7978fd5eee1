// The names of a WebAssembly module's functions, from the module's bytes in the process.
#pragma once

#include "base/byte_reader.h"
#include "runtimes/v8/heap.h"

namespace rootward::v8 {

class WasmNames {
 public:
  // Nothing unless a module lies there and all its sections can be read.
  static std::optional<WasmNames> read(Heap& heap, u64 address, u64 size);

  // Imported functions have the lowest indices.
  bool is_import(u32 function) const { return function < imports_; }

  // That of the name section, or else of an export, or else "wasm-function[7]".
  std::string name_of(u32 function) const;

  u64 bytes() const { return bytes_; }

 private:
  void read_imports(ByteReader section);
  void read_exports(ByteReader section);
  void read_custom(ByteReader section);
  void add(u32 function, std::string_view name);

  u64 imports_ = 0;
  HashMap<u64, std::string> names_;
  u64 bytes_ = 0;
};

}  // namespace rootward::v8
