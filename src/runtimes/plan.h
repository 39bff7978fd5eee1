// Making plans and reading payloads.
#pragma once

#include <vector>

#include "base/bytes.h"
#include "bpf/plans.h"

namespace rootward {

// `content` is the structure that a runtime shares with its part of the BPF program.
template <class Content>
rw_plan make_plan(u32 tag, const Content& content) {
  static_assert(sizeof content <= sizeof(rw_plan::words));
  rw_plan plan{.tag = tag};
  std::memcpy(plan.words, &content, sizeof content);
  return plan;
}

// Replaces the plan with the same tag, or takes a free slot. False if there is neither.
bool put_plan(rw_plans& plans, const rw_plan& plan);

// The parts of a sample's payload that have `tag`, end to end. The result may lie in `buffer`.
Bytes payload_with_tag(Bytes payload, u32 tag, std::vector<u8>& buffer);

}  // namespace rootward
