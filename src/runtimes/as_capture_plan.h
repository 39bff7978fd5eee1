// Packs the structure that a runtime shares with its part of the BPF program.
#pragma once

#include "model/capture_plan.h"

namespace rootward {

template <class Plan>
CapturePlan as_capture_plan(const Plan& plan) {
  static_assert(sizeof(Plan) <= sizeof(CapturePlan));
  CapturePlan words{};
  std::memcpy(words.data(), &plan, sizeof plan);
  return words;
}

}  // namespace rootward
