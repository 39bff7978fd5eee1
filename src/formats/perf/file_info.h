// What a perf.data file says about itself, apart from its stream of events.
#pragma once

#include <deque>
#include <map>

#include "base/byte_reader.h"
#include "formats/perf/records.h"

namespace rootward::perf {

enum Feature : u32 {
  kTracingDataFeature = 1,
  kBuildIdFeature = 2,
  kHostNameFeature = 3,
  kOsReleaseFeature = 4,
  kVersionFeature = 5,
  kArchFeature = 6,
  kCpuCountFeature = 7,
  kCpuIdFeature = 9,
  kCommandLineFeature = 11,
  kEventDescriptionFeature = 12,
  kBranchStackFeature = 15,
  kPmuMappingsFeature = 16,
  kAuxtraceFeature = 18,
  kStatFeature = 19,
  kSampleTimeFeature = 21,
  kDirectoryFeature = 24,
  kCpuPmuCapabilitiesFeature = 28,
  kSimpleperfFilesFeature = 128,
  kSimpleperfMetaFeature = 129,
  kSimpleperfFiles2Feature = 132,
  kSimpleperfInitialMapsFeature = 134,
  kHiperfSymbolsFeature = 192,
  kHiperfStackTableFeature = 197,
  kFeatureCount = 256,
};

// Which program wrote the file.
enum class Dialect : u8 { perf, simpleperf, hiperf, rootward };

// How the kernel's own mapping is named. perf appends the symbol that it starts at.
constexpr std::string_view kKernelImage = "[kernel.kallsyms]";

// The files that we write have this version string, and keep a FrameKind this far up in a KSYMBOL's flags.
constexpr std::string_view kOurVersion = "rootward";
constexpr unsigned kKsymbolKindShift = 8;

// They give each name a range of addresses from here up. The offset in that range tells whether the function
// was inlined into the next one of the chain.
constexpr u64 kFirstNamedAddress = 0xffff'c000'0000'0000;
constexpr u32 kNamedSize = 16;
constexpr u32 kCalledOffset = 1;
constexpr u32 kInlinedOffset = 9;

// A string as features hold it: its padded size, then its bytes.
inline std::string_view counted_text(ByteReader& in) { return padded_text(in.take(in.read<u32>())); }

class FileInfo {
 public:
  // Each takes in a part of the file, and ignores what is malformed.
  void add_attribute(Attribute attribute);
  void add_event_id(std::size_t event, u64 id);
  void add_feature(u32 feature, std::string content);
  void add_build_id(Bytes record);
  void name_event(u64 id, std::string_view name);
  void name_tracepoint(u64 config, std::string_view name);

  // Names the events that have no name yet, from the features.
  void name_events();

  // Elements never move, though a pipe may add more.
  const std::deque<Attribute>& attributes() const { return attributes_; }

  std::optional<std::size_t> event_with_id(u64 id) const;

  // The event that a kernel record belongs to. Of a sample, the first 64 bytes
  // are enough. Nothing if it bears an id that the file never declared.
  std::optional<std::size_t> event_of(u32 type, Bytes record) const {
    return attributes_.size() == 1 ? 0 : event_by_id_field(type, record);
  }

  bool has(u32 feature) const { return features_.contains(feature); }
  Bytes feature(u32 feature) const;          // Empty if it is missing.
  std::string_view text(u32 feature) const;  // Of a feature that is one string.
  std::string command_line() const;

  // In hex. Empty if the file gives none for `path`, or several.
  std::string_view build_id_of(std::string_view path) const;

  Dialect dialect() const;
  Arch arch() const;

  bool swapped = false;

 private:
  std::optional<std::size_t> event_by_id_field(u32 type, Bytes record) const;
  void read_build_ids(Bytes content);
  void read_event_descriptions(Bytes content);
  void read_tracepoint_names(Bytes content);
  void read_simpleperf_event_names(Bytes content);

  std::deque<Attribute> attributes_;
  mutable HashMap<u64, u32> events_by_id_;
  std::map<u32, std::string> features_;
  std::map<std::string, std::string, std::less<>> build_ids_;
};

}  // namespace rootward::perf
