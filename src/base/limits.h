// Limits on the memory and work that an input can demand. Each limit is far above real use;
// docs/reference/safety-limits.md lists them.
#pragma once

#include <exception>

#include "base/bytes.h"
#include "base/result.h"

namespace rootward::limits {

constexpr u64 kKiB = u64{1} << 10;
constexpr u64 kMiB = u64{1} << 20;
constexpr u64 kGiB = u64{1} << 30;

// Files have no limit on their size, but a small one may not grow into something huge. Each
// may expand to kBaseExpansion, plus the amounts below for each byte of its stored size.
constexpr u64 kBaseExpansion = 256 * kMiB;
constexpr u64 kMemoryPerByte = 100;       // Of tables and buffers.
constexpr u64 kUnpackedPerByte = 10'000;  // Of zstd's output. The padding of stack dumps comes near 3,000.

// Profiles. One that passes a limit is refused.
constexpr u64 kLongestLine = 16 * kMiB;  // Also of one frame's names, and of a JIT map's line.
constexpr u64 kLongestFoldedLine = 256 * kMiB;
constexpr u64 kDeepestStack = 4'000'000;  // In text and pprof.
constexpr u64 kMostInlined = 4096;        // Into one frame of text or pprof.
constexpr u64 kLargestPprof = kGiB;
constexpr u64 kMostSampleTypes = 1024;
constexpr u64 kLargestChunk = kGiB;
constexpr u64 kLargestPerfHeader = 256 * kMiB;  // Its events, their ids and its features together.

// Names are cut to these lengths, because an input can refer to one name many times.
constexpr std::size_t kLongestSymbol = 64 * kKiB;
constexpr std::size_t kLongestPath = 4 * kKiB;
constexpr std::size_t kLongestLabel = 256;  // Of a thread, an event or a section.

// A profiled program's files. Anything above a limit is left out, and the recording continues.
constexpr u64 kMostSegments = 1024;
constexpr u64 kMostSections = 1 << 17;
constexpr u64 kLargestDwarfSection = 8 * kGiB;
constexpr u64 kLargestSection = kGiB;
constexpr u64 kLargestSymbolTable = 384 * kMiB;  // 16 million symbols.
constexpr u64 kLargestNotes = 16 * kMiB;
constexpr u64 kLargestMiniDebugInfo = 128 * kMiB;
constexpr u64 kLargestFunctionTable = 256 * kKiB;  // One function's call frame entry, or a table of Go's.
constexpr u64 kLargestExpressions = 256;           // Of one row of a call frame table, together.
constexpr u64 kLargestJitLog = 4 * kGiB;
constexpr u64 kLargestJitRecord = 64 * kMiB;
constexpr u64 kMostJitMemory = 512 * kMiB;  // For one file.

// Whether the user has lifted the limits on expansion and on a JIT log's memory.
bool is_input_trusted();
constexpr const char* kTrustRemedy = "If you trust the input, set ROOTWARD_TRUST_INPUT=1.";

// The most that `stored` bytes may grow into.
u64 most_for(u64 stored, u64 per_byte);

// This is an exception because, like std::bad_alloc, it can arise anywhere in a reader's callbacks.
// read_profile() turns it into an Error.
struct Exceeded : std::exception {
  explicit Exceeded(Error reason) : error(std::move(reason)) {}
  const char* what() const noexcept override { return error.message.c_str(); }

  Error error;
};

// "WHAT passes the limit of LIMIT".
std::string passed(std::string_view what, std::string_view limit);
[[noreturn]] void refuse(std::string_view what, std::string_view limit, std::string remedy);

// Each of these throws Exceeded if the number is above its limit.
void check_depth(u64 frames);
void check_inlined(u64 functions);
void check_names(u64 bytes);

}  // namespace rootward::limits
