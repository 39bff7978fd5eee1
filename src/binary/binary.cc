#include "binary/binary.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <tuple>

#include "binary/decompress.h"
#include "binary/file_finder.h"
#include "binary/mapped_file.h"
#include "binary/symbol_table.h"
#include "os/wall_clock.h"

namespace rootward {
namespace {

template <class T>
class LoadedOnce {
 public:
  template <class Load>
  const T* get(Load load) const {
    std::call_once(once_, [&] {
      value_ = load();
      loaded_ = value_.get();
    });
    return value_.get();
  }

  const T* if_loaded() const { return loaded_; }

 private:
  mutable std::once_flag once_;
  mutable std::unique_ptr<T> value_;
  mutable std::atomic<const T*> loaded_ = nullptr;
};

class StoredBinary final : public Binary {
 public:
  StoredBinary(std::shared_ptr<const FileFinder> finder, FileIdentity identity, ProcessView::Ptr view)
      : finder_(std::move(finder)), identity_(std::move(identity)), view_(std::move(view)) {}

  // Looks for the file now, before anyone else sees this object.
  void open_now(int opened, u64 mapped_at = 0) {
    version_ = FileVersion::of(opened);
    const ElfFile* file = load_elf(opened, mapped_at);
    if (file != nullptr && identity_.build_id.empty()) identity_.build_id = file->build_id();
  }

  // In place of open_now().
  void adopt(std::unique_ptr<ElfFile> file) {
    identity_.build_id = file->build_id();
    elf_.get([&] { return std::move(file); });
  }

  // Of the descriptor that open_now() was given.
  const FileVersion& version() const { return version_; }

  const FileIdentity& identity() const override { return identity_; }
  const ElfFile* elf() const override { return load_elf(-1, 0); }
  std::string problem() const override {
    if (elf() != nullptr) debug_elf();
    const std::lock_guard lock(problem_mutex_);
    return problem_.empty() ? "" : problem_ + ".";
  }

  void download_debug_files() const override {
    if (elf() == nullptr) return;
    if (local_debug_elf() == nullptr && elf()->find_section(".debug_info") == nullptr)
      downloaded_debug_.get([this] { return download(elf()->build_id()); });
    const ElfFile* dwarf = dwarf_among(local_debug_elf() ? local_debug_elf() : downloaded_debug_.if_loaded());
    if (dwarf == nullptr || !debuginfod::are_downloads_allowed()) return;
    downloaded_shared_dwarf_.get([&] {
      auto local = finder_->shared_dwarf_file(*dwarf, named_files());
      return local ? std::move(local) : download(shared_dwarf_id(*dwarf));
    });
  }

  const ElfFile* debug_elf() const override {
    if (const ElfFile* local = local_debug_elf()) return local;
    if (!finder_->search().live) std::call_once(tried_downloads_, [this] { download_debug_files(); });
    return downloaded_debug_.if_loaded();
  }

  const ElfFile* dwarf_elf() const override { return dwarf_among(debug_elf()); }

  const ElfFile* shared_dwarf_elf() const override {
    if (const ElfFile* downloaded = downloaded_shared_dwarf_.if_loaded()) return downloaded;
    return shared_dwarf_.get(
        [this] { return dwarf_elf() ? finder_->shared_dwarf_file(*dwarf_elf(), named_files()) : nullptr; });
  }

  void open_named_file(const std::string& path, const TakeFile& take) const override {
    finder_->open_named_file(path, identity_.path, named_files(), take);
  }

  // False for that of a running process with fewer rights than ours.
  bool is_trusted() const { return !view_ || view_->is_trusted(); }

  bool files_changed() const override {
    for (const ElfFile* file : {elf_.if_loaded(), debug_.if_loaded(), shared_dwarf_.if_loaded(),
                                downloaded_debug_.if_loaded(), downloaded_shared_dwarf_.if_loaded()})
      if (file != nullptr && file->changed()) return true;
    return false;
  }

  std::optional<ElfSymbol> find_symbol(std::string_view name) const override {
    for (const Source source : {dynamic, own, debug, mini})
      if (const SymbolTable* symbols = table(source))
        if (auto symbol = symbols->find(name)) return symbol;
    return std::nullopt;
  }

  std::optional<ElfSymbol> function_at(u64 address) const override {
    std::optional<ElfSymbol> sizeless;
    for (const Source source : {own, debug, dynamic, mini}) {
      const SymbolTable* symbols = table(source);
      const auto symbol = symbols != nullptr ? symbols->function_at(address) : std::nullopt;
      if (symbol && symbol->size != 0) return symbol;
      if (!sizeless) sizeless = symbol;
    }
    return sizeless;
  }

  std::vector<ElfSymbol> symbols_sharing(const ElfSymbol& symbol) const override {
    for (const Source source : {own, debug, dynamic, mini})
      if (const SymbolTable* symbols = table(source))
        if (auto sharing = symbols->symbols_sharing(symbol); !sharing.empty()) return sharing;
    return {symbol};
  }

  std::vector<ElfSymbol> functions() const override {
    std::vector<ElfSymbol> all;
    for (const Source source : {own, debug, dynamic, mini}) {
      const SymbolTable* symbols = table(source);
      for (std::size_t index = 0; symbols != nullptr && index < symbols->size(); ++index) {
        const ElfSymbol symbol = (*symbols)[index];
        if ((symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC) && symbol.section != SHN_UNDEF &&
            !symbol.name.empty())
          all.push_back(symbol);
      }
    }
    const auto key = [](const ElfSymbol& symbol) { return std::tie(symbol.address, symbol.name); };
    // The names lie in a file that its owner may rewrite meanwhile, which would send std::sort astray.
    std::stable_sort(all.begin(), all.end(),
                     [&](const auto& left, const auto& right) { return key(left) < key(right); });
    const auto same = [&](const auto& left, const auto& right) { return key(left) == key(right); };
    all.erase(std::unique(all.begin(), all.end(), same), all.end());
    return all;
  }

 private:
  enum Source : u8 { own, debug, dynamic, mini, kSources };

  const ProcessView* named_files() const { return view_ ? &view_->for_named_files() : nullptr; }

  void set_problem(std::string problem) const {
    const std::lock_guard lock(problem_mutex_);
    problem_ = std::move(problem);
  }

  const ElfFile* load_elf(int opened, u64 mapped_at) const {
    return elf_.get([&]() -> std::unique_ptr<ElfFile> {
      auto found = finder_->binary(identity_, view_.get(), opened, mapped_at);
      if (found) return std::move(*found);
      set_problem(found.error().message);
      return nullptr;
    });
  }

  const ElfFile* local_debug_elf() const {
    return debug_.get([this]() -> std::unique_ptr<ElfFile> {
      if (elf() == nullptr || elf()->find_section(".debug_info") != nullptr) return nullptr;
      return finder_->debug_file(*elf(), identity_.path, named_files());
    });
  }

  std::unique_ptr<ElfFile> download(const std::string& build_id) const {
    auto found = finder_->download(debuginfod::Kind::debuginfo, build_id, identity_.path);
    if (found) return std::move(*found);
    set_problem("Debug files are missing: " + found.error().message);
    return nullptr;
  }

  const ElfFile* dwarf_among(const ElfFile* debug_file) const {
    const ElfFile* file = debug_file != nullptr ? debug_file : elf();
    return file != nullptr && file->find_section(".debug_info") != nullptr ? file : nullptr;
  }

  // MiniDebugInfo: an xz-compressed ELF file with the symbols that .dynsym lacks.
  const ElfFile* mini_elf() const {
    return mini_.get([this]() -> std::unique_ptr<ElfFile> {
      const Bytes packed = elf() != nullptr ? elf()->section(".gnu_debugdata").bytes : Bytes{};
      auto image = packed.empty() ? std::nullopt : decompress_xz(packed);
      if (!image) return nullptr;
      auto file = ElfFile::from_memory(std::move(*image), identity_.path);
      return file ? std::move(*file) : nullptr;
    });
  }

  const SymbolTable* table(Source source) const {
    // A debug file may still be downloaded, so its absence is not remembered.
    if (source == debug && debug_elf() == nullptr) return nullptr;
    return tables_[source].get([&]() -> std::unique_ptr<SymbolTable> {
      const ElfFile* file = source == debug ? debug_elf() : source == mini ? mini_elf() : elf();
      if (file == nullptr) return nullptr;
      return std::make_unique<SymbolTable>(*file, source == dynamic ? SHT_DYNSYM : SHT_SYMTAB);
    });
  }

  std::shared_ptr<const FileFinder> finder_;
  FileIdentity identity_;
  ProcessView::Ptr view_;
  FileVersion version_;
  mutable std::mutex problem_mutex_;
  mutable std::string problem_;
  mutable std::once_flag tried_downloads_;
  LoadedOnce<ElfFile> elf_;
  LoadedOnce<ElfFile> debug_;
  LoadedOnce<ElfFile> shared_dwarf_;
  LoadedOnce<ElfFile> downloaded_debug_;
  LoadedOnce<ElfFile> downloaded_shared_dwarf_;
  LoadedOnce<ElfFile> mini_;
  LoadedOnce<SymbolTable> tables_[kSources];
};

}  // namespace

struct BinaryStore::State {
  using Key = std::tuple<std::string, std::string, u64, u64>;

  std::shared_ptr<Binary> whole_file(const MappingEvent& mapping);
  std::shared_ptr<Binary> archive_member(const MappingEvent& mapping);
  std::shared_ptr<StoredBinary> adopt(std::unique_ptr<ElfFile> file, const MappingEvent& source) const;

  std::shared_ptr<const FileFinder> finder;
  std::map<Key, std::shared_ptr<StoredBinary>> binaries;
};

BinaryStore::BinaryStore(BinarySearch search) : state_(std::make_unique<State>()) {
  state_->finder = std::make_shared<FileFinder>(std::move(search));
}

BinaryStore::~BinaryStore() = default;

std::shared_ptr<Binary> BinaryStore::get(const MappingEvent& mapping) {
  std::shared_ptr<Binary> whole = state_->whole_file(mapping);
  // A recording's files are not opened until they are needed, and one with a build id is no archive. JITs
  // map parts of a memfd all the time.
  if (mapping.file_offset == 0 || (!mapping.file.build_id.empty() && !mapping.opened) ||
      mapping.file.path.starts_with("/memfd:") ||
      (whole->elf() != nullptr && whole->elf()->has_code_at(mapping.file_offset)))
    return whole;
  const std::shared_ptr<Binary> member = state_->archive_member(mapping);
  return member ? member : whole;
}

std::shared_ptr<Binary> BinaryStore::adopt(std::unique_ptr<ElfFile> file, const MappingEvent& source) const {
  return state_->adopt(std::move(file), source);
}

std::shared_ptr<StoredBinary> BinaryStore::State::adopt(std::unique_ptr<ElfFile> file,
                                                        const MappingEvent& source) const {
  auto binary =
      std::make_shared<StoredBinary>(finder, source.file, finder->search().live ? view_of(source) : nullptr);
  binary->adopt(std::move(file));
  return binary;
}

std::shared_ptr<Binary> BinaryStore::State::archive_member(const MappingEvent& mapping) {
  const ProcessView::Ptr view = finder->search().live ? view_of(mapping) : nullptr;
  auto [file, version] = finder->archive_member(mapping, view.get());
  if (!file) return nullptr;
  // Members are told apart by their places, since several may have one name.
  auto& member = binaries[{fmt::format("{}!{}", mapping.file.path, file->start()), file->build_id(),
                           version.changed, version.inode}];
  if (member) return member;
  MappingEvent source = mapping;
  source.file.path +=
      file->soname().empty() ? fmt::format("!{:#x}", file->start()) : fmt::format("!{}", file->soname());
  return member = adopt(std::move(file), source);
}

std::shared_ptr<Binary> BinaryStore::State::whole_file(const MappingEvent& mapping) {
  const FileIdentity& file = mapping.file;
  const bool has_id = !file.build_id.empty();
  const bool live = finder->search().live;
  const int opened = mapping.opened ? mapping.opened->get() : -1;
  // A running process can forge a path and a build id, to have its tables taken for another's.
  struct stat actual {};
  if (has_id && live && opened >= 0) ::fstat(opened, &actual);
  auto& binary = binaries[{file.path, file.build_id, has_id ? actual.st_dev : file.device,
                           has_id ? actual.st_ino : file.inode}];
  // A file that was overwritten, or was gone too soon, gets another chance when it is mapped again.
  // So does one whose first process had fewer rights than this one, or had ended before we could look.
  const auto is_outdated = [&] {
    if (binary->elf() == nullptr) return opened >= 0;
    if (!has_id && opened >= 0 && binary->version() != FileVersion::of(opened)) return true;
    // With neither a descriptor nor a build id, only another look at the path shows a new version.
    if (opened < 0 && mapping.time != 0 && binary->identity().build_id.empty()) return true;
    return binary->files_changed() || (!binary->is_trusted() && mapping.view && mapping.view->is_trusted());
  };
  if (binary && !(live && is_outdated())) return binary;

  const ProcessView::Ptr view = live ? view_of(mapping) : nullptr;
  auto fresh = std::make_shared<StoredBinary>(finder, file, view);
  if (live || opened >= 0 || !has_id)
    fresh->open_now(opened, live && mapping.time != 0 ? wall_time_at(mapping.time) : 0);
  // A container's files can be reached only while its mounts last.
  if (view && view->has_own_root()) fresh->shared_dwarf_elf();
  if (!binary || binary->elf() != nullptr || fresh->elf() != nullptr) binary = std::move(fresh);
  return binary;
}

void BinaryStore::forget_all_but(const std::function<bool(const Binary&)>& is_wanted) {
  std::erase_if(state_->binaries, [&](const auto& entry) { return !is_wanted(*entry.second); });
}

Result<std::shared_ptr<Binary>> open_binary(const std::string& path) {
  const UniqueFd fd = open_regular_file(path);
  if (!fd && errno == EINVAL) return Error{path + " is not a regular file", "Name a program or a library."};
  if (!fd) return system_error("cannot open " + path, errno, "Check the path.");
  auto binary = std::make_shared<StoredBinary>(std::make_shared<FileFinder>(BinarySearch{}),
                                               FileIdentity{real_path(path)}, nullptr);
  binary->open_now(fd.get());
  if (binary->elf() != nullptr) return std::shared_ptr<Binary>(std::move(binary));
  std::string problem = binary->problem();
  problem.pop_back();
  return Error{problem, "Name a program or a library."};
}

}  // namespace rootward
