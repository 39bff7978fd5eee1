// Chooses a target by --target=NAME; libFuzzer passes over arguments with two dashes.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>

#include "base/limits.h"
#include "target.h"

namespace rootward::fuzz {
namespace {

constexpr std::pair<std::string_view, void (*)(const Input&)> kTargets[] = {
    {"perf_data", fuzz_perf_data},
    {"text", fuzz_text},
    {"pprof", fuzz_pprof},
    {"recording", fuzz_recording},
    {"cfi", fuzz_cfi},
    {"jitdump", fuzz_jitdump},
    {"go", fuzz_go},
    {"elf", fuzz_elf},
    {"v8", fuzz_v8},
};

void (*chosen_target)(const Input&) = nullptr;

}  // namespace

std::vector<std::vector<u8>> Input::pieces(std::size_t least) const {
  std::vector<std::vector<u8>> found;
  for (std::string_view rest = as_text(data); !rest.empty() || found.size() < least;) {
    const std::string_view piece = rest.substr(0, rest.find(kSeparator));
    found.emplace_back(piece.begin(), piece.end());
    rest.remove_prefix(std::min(rest.size(), piece.size() + kSeparator.size()));
  }
  return found;
}

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "ERROR: it does not hold that %s\n", what);
  std::abort();
}

UniqueFd memory_file(Bytes content) {
  UniqueFd file(::memfd_create("input", MFD_CLOEXEC));
  require(file && write_all(file.get(), as_text(content)) == 0, "a file can be made in memory");
  return file;
}

std::string path_of(const UniqueFd& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

}  // namespace rootward::fuzz

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace rootward::fuzz;
  ::unsetenv("DEBUGINFOD_URLS");
  const std::vector<std::string> words(*arguments + 1, *arguments + *count);
  if (words.size() == 3 && words[0] == "--export") std::exit(export_seeds(words[1], words[2]));
  for (const auto& [name, target] : kTargets)
    if (!words.empty() && words[0] == "--target=" + std::string(name)) chosen_target = target;
  if (chosen_target != nullptr) return 0;
  std::fputs("usage: fuzz_parsers --target=NAME [ARGUMENT...] | --export PROFILE FOLDER\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const rootward::u8* data, std::size_t size) {
  using namespace rootward::fuzz;
  if (size == 0) return 0;
  seal();
  try {
    chosen_target({data[0], {data + 1, size - 1}});
  } catch (const rootward::limits::Exceeded& exceeded) {
    require(!exceeded.error.remedy.empty(), "a refusal has a remedy");
  }
  unseal();
  return 0;
}
