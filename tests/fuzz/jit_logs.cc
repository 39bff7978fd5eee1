// The target for jitdump files and perf maps, which grow and shrink while they are read.
#include <unistd.h>

#include "runtimes/list.h"
#include "symbols/jit/followed_log.h"
#include "target.h"

namespace rootward::fuzz {
namespace {

void look_up_codes(jit::CodeLog& log) {
  constexpr std::size_t kMostCodes = 40;
  for (std::size_t index = 0; index < std::min(log.size(), kMostCodes); ++index) {
    const jit::Code code = log[index];
    if (index % 2 == 0) log.advance_to(code.time);
    for (const u64 address : {code.start, code.start + code.size - 1}) {
      const std::optional<u32> found = log.find(address);
      if (!found) continue;
      require(address - log[*found].start < log[*found].size, "the code that is found holds the address");
      if (const jit::CodeLine* line = log.line_at(log[*found], address))
        require(line->file < log.strings.size(), "a line's file exists");
    }
    require(!parse_jit_name(built_in_runtimes(), log.strings[code.name]).lines.empty(),
            "code has a function");
  }
}

}  // namespace

void fuzz_jitdump(const Input& input) {
  using jit::FollowedLog;
  const auto format = input.has(7) ? FollowedLog::Format::perf_map : FollowedLog::Format::jitdump;
  FollowedLog whole(memory_file(input.data), format);
  whole.read_finished(input.has(6) ? jit::Code::kUnknownTime : 0);
  look_up_codes(whole.codes);

  const std::size_t cut = input.data.size() * (input.choice & 31) / 32;
  const UniqueFd file = memory_file(input.data.first(cut));
  FollowedLog followed(UniqueFd(::dup(file.get())), format);
  followed.catch_up();
  const std::string_view last_newline = input.has(7) ? "\n" : "";
  require(write_all(file.get(), as_text(input.data.subspan(cut))) == 0 &&
              write_all(file.get(), last_newline) == 0,
          "the file grows");
  followed.catch_up();
  require(followed.codes.size() == whole.codes.size(), "a file read in parts has the same code");
  if (!input.has(5)) return;
  require(::ftruncate(file.get(), static_cast<off_t>(cut)) == 0, "the file shrinks");
  followed.catch_up();
  look_up_codes(followed.codes);
}

}  // namespace rootward::fuzz
