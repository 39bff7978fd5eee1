// Reads the profiles of pprof.
#pragma once

#include "formats/expansion.h"

namespace rootward {

// The protocol buffer, after gzip has been undone.
bool is_pprof(Bytes start);
Result<> read_pprof(InputStream& input, Profile& profile, SampleSink& sink);

// The CPU profiles of gperftools, and of early Go and Java profilers.
bool is_legacy_pprof(Bytes start);
Result<> read_legacy_pprof(InputStream& input, Profile& profile, SampleSink& sink);

namespace pprof {

// A profile's tables may come in any order, so it is read into memory.
std::string_view whole_of(InputStream& input, Expansion& expansion);

}  // namespace pprof
}  // namespace rootward
