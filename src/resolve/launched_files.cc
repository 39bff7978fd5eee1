#include "resolve/launched_files.h"

#include <elf.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <set>

#include "base/byte_reader.h"
#include "base/text.h"
#include "binary/elf_file.h"
#include "binary/guarded_open.h"
#include "binary/mapped_file.h"

namespace rootward {
namespace {

constexpr std::size_t kMostWords = 64;
constexpr std::size_t kMostLibraries = 256;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Files on remote mounts are passed over, since a server that does not answer would hold up the launch.
bool is_local_with_access(const std::string& path, int access_mode) {
  return local_real_path(path) && ::access(path.c_str(), access_mode) == 0;
}

// The first file called `name` in a list of folders with colons between them, or nothing.
std::string find_in_folders(std::string_view folders, std::string_view name, int access_mode) {
  for (const std::string_view folder : split(folders, ':'))
    if (std::string path = std::string(folder.empty() ? "." : folder).append("/").append(name);
        is_local_with_access(path, access_mode))
      return path;
  return {};
}

void add_words(std::string_view text, std::vector<std::string>& words) {
  for (const std::string_view word : split(text, ' '))
    if (!trim(word).empty() && words.size() < kMostWords) words.emplace_back(trim(word));
}

// `loader_cache` ends in a table of strings, with the path of each installed library among them.
std::vector<std::string> libraries_of(const ElfFile& elf, const std::string& path,
                                      std::string_view loader_cache) {
  const std::string_view strings = as_text(elf.section(".dynstr").bytes);
  std::vector<std::string_view> needed;
  std::string folders(variable("LD_LIBRARY_PATH"));
  for (ByteReader entries(elf.section(".dynamic").bytes); entries.remaining() >= sizeof(Elf64_Dyn);) {
    const auto tag = entries.read<u64>();
    std::string_view text = strings.substr(std::min<u64>(entries.read<u64>(), strings.size()), PATH_MAX);
    text = text.substr(0, text.find('\0'));
    if (tag == DT_NEEDED && needed.size() < kMostLibraries) needed.push_back(text);
    if ((tag == DT_RPATH || tag == DT_RUNPATH) && folders.size() < PATH_MAX)
      folders.append(folders.empty() ? "" : ":").append(text);
  }
  const auto with_origin = [origin = path.substr(0, path.rfind('/'))](std::string text) {
    for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"})
      for (std::size_t at = text.find(token); at != text.npos; at = text.find(token, at + origin.size()))
        text.replace(at, token.size(), origin);
    return text;
  };
  folders = with_origin(folders);

  std::vector<std::string> libraries;
  for (const std::string_view name : needed) {
    std::string found;
    if (name.find('/') != name.npos)
      found = with_origin(std::string(name));
    else if (!folders.empty())
      found = find_in_folders(folders, name, R_OK);
    if (!found.empty()) {
      libraries.push_back(std::move(found));
      continue;
    }
    // The cache may hold the name for several processors.
    const std::string ending = std::string("/").append(name) + '\0';
    for (std::size_t at = loader_cache.find(ending); at != loader_cache.npos;
         at = loader_cache.find(ending, at + 1))
      libraries.emplace_back(loader_cache.data() + (loader_cache.rfind('\0', at) + 1));
  }
  std::erase_if(libraries, [](const std::string& library) { return !local_real_path(library); });
  return libraries;
}

}  // namespace

std::vector<LaunchedProgram> programs_of_command(const std::vector<std::string>& command,
                                                 const std::function<void(std::string_view)>& on_script) {
  std::vector<std::string> words(command.begin(), command.begin() + std::min(command.size(), kMostWords / 2));
  for (const std::string& word : command)
    if (word.find(' ') != word.npos) add_words(word, words);
  const Result<std::string> loader_cache = read_file("/etc/ld.so.cache");

  std::vector<LaunchedProgram> programs;
  std::set<std::string> seen;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::string word = words[index];
    const std::string found =
        word.find('/') != word.npos ? word : find_in_folders(variable("PATH"), word, X_OK);
    if (!is_local_with_access(found, X_OK)) continue;
    const std::string path = real_path(found);
    const UniqueFd file = seen.insert(path).second ? open_regular_file(path) : UniqueFd();
    if (!file) continue;
    char start[16384];
    const std::string_view text(start, std::max<ssize_t>(0, ::pread(file.get(), start, sizeof start, 0)));
    if (text.starts_with("#!") && on_script) on_script(text);
    if (text.starts_with("#!"))
      add_words(text.substr(2, text.find('\n') - 2), words);
    else if (const auto elf = ElfFile::open(file.get(), path); elf && (*elf)->arch() == kHostArch)
      programs.push_back(
          {path, libraries_of(**elf, path, loader_cache ? std::string_view(*loader_cache) : "")});
  }
  return programs;
}

}  // namespace rootward
