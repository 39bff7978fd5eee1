// A mapped program or library, and the store that finds the right file for it.
#pragma once

#include <functional>

#include "binary/elf_file.h"
#include "model/events.h"

namespace rootward {

// Everything is loaded on first use. Safe to share between threads.
class Binary : public std::enable_shared_from_this<Binary> {
 public:
  virtual ~Binary() = default;

  // With the build id filled in from the file where the mapping gave none.
  virtual const FileIdentity& identity() const = 0;

  // Null if no file that matches the mapping was found, or it is malformed.
  virtual const ElfFile* elf() const = 0;

  // Why elf() is null or, failing that, why a debug file could not be fetched. A
  // sentence for the user; empty if all is well.
  virtual std::string problem() const = 0;

  // Waits for debuginfod, if the program allows that and the debug files are not here. A running process's
  // binary never does so by itself, since the walking of stacks cannot wait.
  virtual void download_debug_files() const {}

  // The separate debug file, or null.
  virtual const ElfFile* debug_elf() const = 0;

  // A defined function, object or TLS symbol, from any of the symbol tables.
  virtual std::optional<ElfSymbol> find_symbol(std::string_view name) const = 0;

  // The function symbol that covers `address`.
  // Of several names, the one that a programmer would use. A symbol that states
  // no size (0) is taken to reach the next one.
  virtual std::optional<ElfSymbol> function_at(u64 address) const = 0;

  // Every function symbol with the address and size of one that function_at() gave, itself included.
  virtual std::vector<ElfSymbol> symbols_sharing(const ElfSymbol& symbol) const { return {symbol}; }

  // Every defined function symbol (STT_FUNC and STT_GNU_IFUNC), each alias once, by address.
  virtual std::vector<ElfSymbol> functions() const = 0;

  // The file that holds the DWARF: elf(), debug_elf() or null.
  virtual const ElfFile* dwarf_elf() const = 0;

  // The file that dwz moved shared DWARF to, or null.
  virtual const ElfFile* shared_dwarf_elf() const = 0;

  // Opens the files that a path in the binary may stand for, with the rights of the process that mapped it,
  // until `take` returns true. A relative path counts from the binary's folder.
  using TakeFile = std::function<bool(std::unique_ptr<ElfFile>)>;
  virtual void open_named_file(const std::string& /*path*/, const TakeFile& /*take*/) const {}

  // Whether any of the files loaded so far has changed().
  virtual bool files_changed() const = 0;
};

// How many binaries that nothing maps may stay loaded, in case they are run again.
constexpr std::size_t kIdleBinariesKept = 512;

struct BinarySearch {
  std::string symfs;  // A folder that stands for the recorded machine's root.
  bool live = false;  // The mappings are those of processes running here and now.
};

class BinaryStore {
 public:
  explicit BinaryStore(BinarySearch search);
  ~BinaryStore();

  // Never null, and the same object for every mapping of the same file. For one thread at a time.
  std::shared_ptr<Binary> get(const MappingEvent& mapping);

  // For a file that exists only in memory. `source` gives its path and its process. It is not stored.
  std::shared_ptr<Binary> adopt(std::unique_ptr<ElfFile> file, const MappingEvent& source) const;

  void forget_all_but(const std::function<bool(const Binary&)>& is_wanted);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A file that the user named.
Result<std::shared_ptr<Binary>> open_binary(const std::string& path);

}  // namespace rootward
