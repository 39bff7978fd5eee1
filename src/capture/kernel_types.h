// The part of the kernel's BTF that a BPF program needs. libbpf would copy all of it, and search
// all of it for each type, which takes longer than the rest of loading the program.
#pragma once

#include "base/bytes.h"

struct btf;

namespace rootward {

// BTF with those types of `kernel` that `program` has by name, and all that they hold by value.
// Pointers lead to void, and ids are new. If `kernel` is not understood, it is given back whole.
std::string types_needed_by(const btf& program, Bytes kernel);

// The same, of the running kernel. Empty if its BTF cannot be read.
std::string running_kernel_types_needed_by(const btf& program);

}  // namespace rootward
