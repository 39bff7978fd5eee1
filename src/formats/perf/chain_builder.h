// Gives a profile's frames addresses that perf can name.
#pragma once

#include "formats/perf/encode.h"

namespace rootward::perf {

// perf.data has addresses where a profile has names. A frame in a binary that is still
// at hand gets an address in a mapping of it, so that perf can find lines and annotate.
// Any other (kernel, JIT, or from a text) gets one that a KSYMBOL record names, the only
// way to put a name in the file itself. perf looks those up under the kernel's marker.
class ChainBuilder {
 public:
  ChainBuilder(const Profile& profile, const Attribute& attribute);

  // Fills `chain` with at most `most_words`, and appends the records that it relies on to `out`.
  // False if outer frames had to be left out.
  bool build(const Sample& sample, i32 pid, std::size_t most_words, std::vector<u64>& chain,
             std::string& out);

  // Makes build() write those records again.
  void start_over();

  // How many of the chain's words have been frames, at most.
  std::size_t greatest_depth() const { return greatest_depth_; }
  bool has_own_user_names() const { return has_own_user_names_; }

 private:
  struct ModuleFile {
    u64 size = 0;  // 0 if perf cannot name the module's frames.
    bool has_symbol_table = false;
  };

  const ModuleFile& file_of(ModuleId module);
  std::optional<u64> address_in_binary(FrameId frame, i32 pid, std::string& out);
  u64 named_address(u32 key, std::string_view name, FrameKind kind, std::string& out);

  const Profile& profile_;
  const Attribute& attribute_;
  std::vector<std::optional<ModuleFile>> files_;
  HashMap<u64, bool> mapped_;  // By process and module.
  std::vector<bool> named_;
  std::size_t greatest_depth_ = 0;
  bool has_own_user_names_ = false;
};

}  // namespace rootward::perf
