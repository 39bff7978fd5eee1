#include "symbols/running_kernel.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/text.h"
#include "binary/elf_reader.h"
#include "os/file.h"

namespace rootward {
namespace {

constexpr const char* kKallsymsPath = "/proc/kallsyms";

// Reads only as far as the first function. Before it, per-CPU variables have small addresses of their own.
bool kernel_shows_addresses() {
  const UniqueFd fd = open_regular_file(kKallsymsPath);
  std::string text;
  char buffer[4096];
  for (ssize_t got = 0; fd && (got = ::read(fd.get(), buffer, sizeof buffer)) > 0;) {
    text.append(buffer, got);
    const std::size_t type = std::min(text.find(" T "), text.find(" t "));
    if (type != std::string::npos) return text.find_first_not_of('0', text.rfind('\n', type) + 1) < type;
  }
  return false;
}

// A folder that only this user can read, and that a reboot empties. Empty if there is none.
std::string private_runtime_folder() {
  const char* base = ::geteuid() == 0 ? "/run" : std::getenv("XDG_RUNTIME_DIR");
  if (base == nullptr) return {};
  std::string folder = std::string(base) + "/rootward";
  ::mkdir(folder.c_str(), 0700);
  struct stat status;
  const bool is_private = ::lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                          status.st_uid == ::geteuid() && (status.st_mode & 077) == 0;
  return is_private ? folder : "";
}

// Failing to save costs only time.
void save_kallsyms_copy(const std::string& path, std::string_view content) {
  std::string temporary = path + ".XXXXXX";
  const UniqueFd fd(::mkostemp(temporary.data(), O_CLOEXEC));
  if (fd && (write_all(fd.get(), content) != 0 || ::rename(temporary.c_str(), path.c_str()) != 0))
    ::unlink(temporary.c_str());
}

}  // namespace

std::vector<LoadedModule> loaded_modules() {
  std::vector<LoadedModule> modules;
  const std::string text = read_file_or_empty("/proc/modules");
  for (std::string_view line : split(text, '\n')) {
    LoadedModule& module = modules.emplace_back();
    module.name = take_word(line);
    module.size = parse_unsigned(take_word(line)).value_or(0);
    line.remove_prefix(std::min(line.find(" 0x"), line.size()));
    const std::string_view address = take_word(line);
    if (!address.empty()) module.start = parse_unsigned(address.substr(2), 16).value_or(0);
  }
  return modules;
}

std::string running_build_id(std::string_view module) {
  const std::string notes = read_file_or_empty(
      module.empty() ? "/sys/kernel/notes" : fmt::format("/sys/module/{}/notes/.note.gnu.build-id", module));
  return build_id_among(parse_notes(ByteReader(as_bytes(notes))));
}

Kallsyms read_running_kallsyms() {
  return Kallsyms::parse(kernel_shows_addresses() ? read_file_or_empty(kKallsymsPath) : "");
}

Kallsyms cached_running_kallsyms(const std::vector<LoadedModule>& modules) {
  if (!kernel_shows_addresses()) return Kallsyms::parse("");
  const std::string folder = private_runtime_folder();
  std::string state = read_file_or_empty("/proc/sys/kernel/random/boot_id");
  if (folder.empty() || state.empty()) return read_running_kallsyms();

  // A module that was rebuilt is often loaded at the same place again.
  for (const LoadedModule& module : modules)
    state +=
        fmt::format("{} {} {} {}\n", module.name, module.start, module.size, running_build_id(module.name));
  // The copy ends with the state of the kernel that it was made from.
  const std::string path = folder + "/kallsyms-copy";
  if (const UniqueFd fd = open_regular_file(path))
    if (auto file = MappedFile::map(fd.get(), path); file && as_text((*file)->bytes()).ends_with(state))
      if (auto symbols = Kallsyms::from_image(std::move(*file))) return std::move(*symbols);

  Kallsyms symbols = read_running_kallsyms();
  if (!symbols.empty()) save_kallsyms_copy(path, std::string(as_text(symbols.image())) + state);
  return symbols;
}

}  // namespace rootward
