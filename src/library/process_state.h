// A process that is known only by what the user tells of it.
#pragma once

#include <limits>

#include "hwtrace/traced_code.h"
#include "library/access.h"
#include "process/address_space.h"

namespace rootward::v1 {

struct Process::State {
  // Above the kernel's limit on ids, so that no real process's files are taken for this one's.
  static constexpr i32 kPid = std::numeric_limits<i32>::max();

  struct AddedFunction {
    u64 start = 0;
    FrameId frame = 0;
  };

  explicit State(const SymbolOptions& symbols) : resolver(symbols, tables->profile, unused_sink) {
    traced.map_early = [](i32, u64) { return false; };
  }

  calls::CodePosition place(u64 address) {
    const auto* added = added_functions.find(address);
    if (added == nullptr) return traced_code.place(address);
    return {
        .address = address, .function = added->content.frame, .is_start = address == added->content.start};
  }

  const std::shared_ptr<Access::Tables> tables = std::make_shared<Access::Tables>();
  SampleList unused_sink;
  Resolver resolver;
  branches::TracedMachine traced{resolver, tables->profile};
  branches::TracedCode& traced_code = traced.code_of(kPid);
  AddressSpace<AddedFunction> added_functions;
};

}  // namespace rootward::v1
