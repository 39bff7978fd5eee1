// The AUXTRACE_INFO record, which says how to decode a file's hardware trace.
#pragma once

#include "base/bytes.h"

namespace rootward::perf {

constexpr std::size_t kBtsRecordSize = 24;

enum TraceKind : u32 { kIntelPt = 1, kIntelBts = 2 };

// The places of its fields. The two kinds share the first five.
enum TraceInfo : u8 {
  kPmuType,
  kTimeShift,
  kTimeMultiplier,
  kTimeZero,
  kHasTimeZero,
  kBtsSnapshots,
  kPtTscBit = 5,
  kPtNoCompressionBit,
  kPtSwitchRecords,
  kPtSnapshots,
  kPtPerCpu,
  kPtMtcBit,
  kPtMtcPeriodBits,
  kPtTscTicks,
  kPtCrystalTicks,
  kPtCycleBit,
  kPtNominalRatio,
  kPtFilterLength,
  kPtInfoCount,
};

}  // namespace rootward::perf
