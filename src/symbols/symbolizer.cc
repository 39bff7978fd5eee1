#include "symbols/symbolizer.h"

#include <fmt/core.h>

#include <set>

#include "binary/plt.h"
#include "symbols/dwarf_handle.h"
#include "symbols/kernel_names.h"
#include "symbols/native_functions.h"

namespace rootward {
namespace {

// What has been worked out about one binary whose file was found.
class BinaryNames {
 public:
  BinaryNames(const Binary& binary, const FindFunctionTable& find_table)
      : binary_(binary),
        functions_(binary),
        stubs_(binary),
        table_(find_table ? find_table(*binary.elf()) : nullptr) {}

  // Fills in the lines, whose first may stay unnamed, and returns the function's start, or 0.
  u64 describe(const CodeAddress& code, bool inline_frames, FrameDescription& frame) {
    const u64 address = code.address - (code.is_return ? 1 : 0);
    if (const auto start = table_ ? table_->describe(address, inline_frames, frame) : std::nullopt)
      return *start;
    auto symbol = stubs_.stub_at(address);
    if (symbol) {
      frame.lines.push_back({functions_.name_of(*symbol) + "@plt"});
      return symbol->address;
    }
    symbol = binary_.function_at(address);
    // A symbol with no size ends where the unwind tables begin another function.
    if (symbol && symbol->size == 0 && code.function_start > symbol->address) symbol.reset();

    frame.lines = functions_.lines_at(address, symbol, inline_frames);
    return symbol ? symbol->address : code.function_start;
  }

  // A sentence about a section that was too large to use, or nothing.
  std::string passed_limit() const {
    if (functions_.lacked_memory()) return lack_of_memory_note(binary_.identity().path);
    const std::string own = binary_.elf()->passed_limit();
    return own.empty() && functions_.dwarf_elf() != nullptr ? functions_.dwarf_elf()->passed_limit() : own;
  }

  const NativeFunctions& functions() const { return functions_; }

 private:
  const Binary& binary_;
  NativeFunctions functions_;
  PltStubs stubs_;
  std::unique_ptr<FunctionTable> table_;
};

// "a, b, c and 7 more". Binaries with one name count as one.
class BinaryList {
 public:
  void add(const Binary& binary) {
    const auto [name, is_new] = names_.emplace(base_name(binary.identity().path));
    if (is_new && names_.size() <= kMostListed) listed_.append(listed_.empty() ? "" : ", ").append(*name);
  }

  bool empty() const { return names_.empty(); }
  std::string text() const {
    if (names_.size() <= kMostListed) return listed_;
    return fmt::format("{} and {} more", listed_, names_.size() - kMostListed);
  }

 private:
  static constexpr std::size_t kMostListed = 3;

  std::set<std::string> names_;
  std::string listed_;
};

}  // namespace

struct Symbolizer::State {
  struct Known {
    std::shared_ptr<const Binary> owner;  // Keeps another binary from taking its address.
    std::optional<BinaryNames> names;
    bool noted = false;
    bool noted_split = false;
    bool noted_folded = false;
  };

  explicit State(SymbolOptions chosen) : options(std::move(chosen)), kernel(options, notes) {}

  void note_once(std::string text) {
    if (!text.empty() && said.insert(text).second) notes.push_back(std::move(text));
  }
  void note_missing_names(const Binary& binary, bool changed);
  void note_doubts(const Binary& binary, Known& known);

  // No one can ask about a binary that only we still hold.
  void release_binaries() {
    std::erase_if(binaries, [](const auto& entry) { return entry.second.owner.use_count() == 1; });
    next_release = binaries.size() + kIdleBinariesKept;
  }

  SymbolOptions options;
  FindFunctionTable find_table;
  std::vector<std::string> notes;
  std::set<std::string> said;
  BinaryList missing;
  std::string why_missing;  // Of the first.
  BinaryList stripped;
  BinaryList without_split_dwarf;
  std::string missing_split_file;  // Of the first.
  BinaryList with_folded_functions;
  KernelNames kernel;
  std::unordered_map<const Binary*, Known> binaries;
  std::size_t next_release = kIdleBinariesKept;
};

void Symbolizer::State::note_missing_names(const Binary& binary, bool changed) {
  const std::string& path = binary.identity().path;
  if (changed)
    return note_once(path + " or its debug file was overwritten, so some of its frames have no names.");
  if (binary.elf() == nullptr) {
    if (missing.empty()) why_missing = binary.problem();
    return missing.add(binary);
  }
  note_once(binary.problem());
  if (path != "[vdso]" && binary.elf()->find_section(".symtab") == nullptr && binary.debug_elf() == nullptr)
    stripped.add(binary);
}

void Symbolizer::State::note_doubts(const Binary& binary, Known& known) {
  note_once(known.names->passed_limit());
  const NativeFunctions& functions = known.names->functions();
  if (!functions.missing_split_file().empty() && !std::exchange(known.noted_split, true)) {
    if (without_split_dwarf.empty()) missing_split_file = functions.missing_split_file();
    without_split_dwarf.add(binary);
  }
  if (functions.has_met_folded() && !std::exchange(known.noted_folded, true))
    with_folded_functions.add(binary);
}

Symbolizer::Symbolizer(SymbolOptions options, FindFunctionTable find_table)
    : state_(std::make_unique<State>(std::move(options))) {
  state_->find_table = std::move(find_table);
}

Symbolizer::~Symbolizer() = default;

FrameDescription Symbolizer::describe(const Binary& binary, const CodeAddress& code) {
  if (state_->binaries.size() >= state_->next_release) state_->release_binaries();
  const auto [entry, is_new] = state_->binaries.try_emplace(&binary);
  State::Known& known = entry->second;
  if (is_new) known.owner = binary.weak_from_this().lock();
  if (is_new && state_->options.awaits_downloads) binary.download_debug_files();
  if (is_new && binary.elf() != nullptr) known.names.emplace(binary, state_->find_table);

  const FileIdentity& file = binary.identity();
  FrameDescription frame{.module_path = file.path, .build_id = file.build_id, .address = code.address};
  u64 start = 0;
  bool changed = binary.files_changed();
  if (known.names && !changed) {
    start = known.names->describe(code, state_->options.inline_frames, frame);
    changed = binary.files_changed();
    state_->note_doubts(binary, known);
  }
  if (changed || !known.names) frame.lines.assign(1, {});
  if (changed || start == 0) start = code.function_start != 0 ? code.function_start : code.address;
  frame.offset = code.address - start;

  if (frame.lines[0].function.empty()) {
    frame.lines[0].function = fmt::format("{}+{:#x}", base_name(file.path), start);
    if (changed || !std::exchange(known.noted, true)) state_->note_missing_names(binary, changed);
  }
  return frame;
}

void Symbolizer::add_kernel_mapping(const MappingEvent& mapping) { state_->kernel.add_mapping(mapping); }

FrameDescription Symbolizer::describe_kernel(u64 address, bool is_return) {
  return state_->kernel.describe(address, is_return);
}

std::vector<std::string> Symbolizer::take_notes() {
  State& state = *state_;
  if (!state.missing.empty())
    state.note_once(
        fmt::format("Frames in {} have no names: {} {}", state.missing.text(), state.why_missing,
                    state.options.search.live
                        ? "A file must last until it is opened, a moment after it is mapped."
                        : "Give a folder with the recorded files with --symfs, or use --debuginfod."));
  if (!state.stripped.empty())
    state.note_once(
        "Some functions of " + state.stripped.text() +
        " have no symbols and show as module+0xSTART. Install debug packages, or use --debuginfod.");
  if (!state.without_split_dwarf.empty())
    state.note_once(fmt::format(
        "Some functions of {} lack their inline frames: split DWARF such as {} is missing, or is of another "
        "build. Put the .dwo files, or a package named PROGRAM.dwp, beside the program.",
        state.without_split_dwarf.text(), state.missing_split_file));
  if (!state.with_folded_functions.empty())
    state.note_once("Functions of " + state.with_folded_functions.text() +
                    " with identical code were folded into one when it was built, so a frame marked [folded "
                    "with ...] may be any of them.");
  state.missing = state.stripped = state.without_split_dwarf = state.with_folded_functions = {};
  return std::exchange(state.notes, {});
}

void Symbolizer::start_over() {
  state_->release_binaries();
  state_->said.clear();
  for (auto& [binary, known] : state_->binaries) known.noted = known.noted_split = known.noted_folded = false;
}

}  // namespace rootward
