// What the fuzzers' targets share.
#pragma once

#include <vector>

#include "model/profile.h"
#include "os/file.h"

namespace rootward::fuzz {

// An input is a byte that chooses among the target's ways of reading, and then the data.
struct Input {
  bool has(unsigned bit) const { return (choice >> bit & 1) != 0; }

  // The data, cut at each kSeparator, so that a mutation may change one piece's size.
  // At least `least` pieces; each is an allocation of its own, whose ends ASan guards.
  std::vector<std::vector<u8>> pieces(std::size_t least = 0) const;

  u8 choice = 0;
  Bytes data;
};

constexpr std::string_view kSeparator = "#CUT";

void fuzz_perf_data(const Input& input);
void fuzz_text(const Input& input);
void fuzz_pprof(const Input& input);
void fuzz_recording(const Input& input);
void fuzz_cfi(const Input& input);
void fuzz_jitdump(const Input& input);
void fuzz_go(const Input& input);
void fuzz_elf(const Input& input);
void fuzz_v8(const Input& input);

// Aborts, which libFuzzer takes for a finding.
void require(bool holds, const char* what);

UniqueFd memory_file(Bytes content);
std::string path_of(const UniqueFd& file);

// From now on, no path leads anywhere but /dev/null and `allowed`.
void seal(std::string allowed = {});
void unseal();

// Keeps the first samples, and checks that each refers only to what the profile has.
class CheckedSamples final : public SampleSink {
 public:
  void add(const Sample& sample) override;

  // Checks the tables, and writes one of the reports or exports.
  void show(unsigned which);

  Profile profile;
  std::vector<Sample> samples;
};

// Writes the profile at `path` into `folder` in every format that is read back.
int export_seeds(const std::string& path, const std::string& folder);

}  // namespace rootward::fuzz
