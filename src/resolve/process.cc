#include "resolve/process.h"

#include <atomic>

namespace rootward {
namespace {

// Unique across processes, so that a thread's cache cannot outlive an exec.
u64 next_generation() {
  static std::atomic<u64> last{0};
  return ++last;
}

// A runtime is looked for in the file that a partial copy turns out to be of, so that it is found only once.
bool is_whole_file(CodeMapping& mapping, const TargetMemory& memory) {
  if (mapping.image == nullptr) return false;
  return memory.kind() != TargetMemory::Kind::running || !mapping.bias() || !mapping.may_be_copy();
}

Rule rule_at(const CodeLocation& location, bool is_return) {
  if (location.table == nullptr) return {.kind = Rule::no_binary};
  const std::lock_guard lock(location.mapping->image->mutex);
  return location.mapping->image->rules.rule(*location.table, location.linked, is_return);
}

// Inferring a rule for code that has no tables is slow, and never shows a sampled instruction to be a root.
bool is_root_at(const CodeLocation& location, bool is_return) {
  const UnwindTable& table = *location.table;
  if (!is_return && table.function_start(location.linked) == 0 && !table.is_never_called(location.linked))
    return false;
  const Rule rule = rule_at(location, is_return);
  return rule.kind == Rule::root || (rule.flags & Rule::follows_entry) != 0;
}

}  // namespace

Process::Process(SharedState& shared, i32 pid)
    : shared_(shared),
      pid_(pid),
      memory_(shared.open_memory(pid)),
      frames_(shared.frames),
      copies_(shared.images, *memory_, code_, pid),
      settings_(shared.control, pid),
      runtimes_(shared.runtimes, settings_, *this),
      unread_(frames_, shared.notes),
      jit_(shared, frames_, unread_, pid),
      generation_(next_generation()) {}

void Process::inherit_from(const Process& parent) {
  code_ = parent.code_;
  copies_.inherit_from(parent.copies_);
  for (const auto& range : code_.space().ranges()) {
    if (is_whole_file(*range.content, *memory_)) runtimes_.add_mapping(range.content);
    jit_.on_mapping(range.content->event);
    note_code_end(range.end);
  }
  settings_.inherit_from(parent.settings_);
}

void Process::map(const MappingEvent& event) {
  const auto mapping = std::make_shared<CodeMapping>(CodeMapping{event});
  mapping->event.opened.reset();
  if (!is_anonymous(event.file.path)) mapping->image = shared_.images.image_of(event);
  note_code_end(event.start + event.length);
  copies_.on_mapping(*mapping);
  if (is_whole_file(*mapping, *memory_)) runtimes_.add_mapping(mapping);
  if (code_.map(mapping)) forget_claims();
  jit_.on_mapping(event);
  // The BPF program needs a runtime's plan before the next sample.
  if (settings_.is_controlled() && runtimes_.attach_new()) forget_claims();
}

void Process::attach_runtimes() {
  if (runtimes_.attach_new()) forget_claims();
  if (!copies_.is_active()) return;
  copies_.examine_new_mappings();
  if (copies_.take_changes()) take_in_copies();
}

// Any walking thread may get here, and another process may have the same image.
void Process::take_in_copies() {
  const std::lock_guard lock(shared_.images.mutex);
  for (const auto& range : code_.space().ranges()) {
    const CodeMapping* mapped = range.content->copied_into.get();
    if (mapped == nullptr) continue;
    runtimes_.add_mapping(range.content);
    if (mapped->image != nullptr && mapped->image->binary->elf() == nullptr &&
        mapped->event.file.path == range.content->event.file.path)
      note(mapped->image->binary->problem() + " Its unwind tables and exported names were read from memory.");
  }
  runtimes_.attach_new();
  forget_claims();
}

// In the middle of a walk this changes only what is looked up from here on. The next sample clears the rest.
void Process::examine_copies(u64 address, bool is_return) {
  if (copies_.is_active())
    copies_.examine(address - (is_return ? 1 : 0),
                    [&] { return runtimes_.find_claimant(address) != nullptr; });
}

void Process::forget_frames() {
  unread_.clear();
  runtimes_.detach_all();
  forget_claims();
  jit_.forget_frames();
  frames_.clear();
  take_in_copies();
}

void Process::prepare(u64 time, i32 tid) {
  time_ = time;
  tid_ = tid;
  memory_->saw_thread(tid);
  copies_.advance_to(time, tid);
  attach_runtimes();
  const bool had_names = jit_.has_names();
  if (!jit_.advance_to(time)) return;
  generation_ = next_generation();
  if (had_names) return;
  // What a runtime cannot show may depend on whether it has names at all.
  unread_.forget_interpreters();
  forget_claims();
}

void Process::forget_claims() {
  sites_.clear();
  runtimes_.forget_claims();
  chain_frames_.clear();
  chain_ends_.clear();
  generation_ = next_generation();
}

Site Process::resolve(u64 address, bool is_return) {
  examine_copies(address, is_return);
  const CodeLocation location = code_.locate(address, is_return);
  if (location.mapping == nullptr) return {{.kind = Rule::not_code}};
  if (location.is_jit_code()) return {{.kind = Rule::frame_pointer}};
  return {rule_at(location, is_return),
          runtimes_.claimant(address) != nullptr ? Site::kAskEachTime : native_frame(address, is_return)};
}

FrameId Process::native_frame(u64 address, bool is_return) {
  const CodeLocation location = code_.locate(address, is_return);
  if (location.mapping == nullptr)
    return frames_.hold(shared_.frames.unknown_frame(pid_, nullptr, address, is_return));
  const bool is_jit_code = location.is_jit_code();
  if (const auto named = is_jit_code ? jit_.frame_at(address, is_return) : std::nullopt) return *named;
  const FrameId frame =
      is_jit_code
          ? frames_.hold(shared_.frames.unknown_frame(pid_, &location.mapping->event, address, is_return))
          : file_frame(location, address, is_return);
  const CodeOrigin origin = is_jit_code                 ? CodeOrigin::unnamed_jit
                            : location.table != nullptr ? CodeOrigin::elf_file
                                                        : CodeOrigin::other_file;
  if (const UnreadRuntime* unread = runtimes_.unread_at(address - (is_return ? 1 : 0), origin))
    unread_.add_interpreter(frame, *unread);
  return frame;
}

FrameId Process::file_frame(const CodeLocation& location, u64 address, bool is_return) {
  const MappingEvent& event = location.mapping->event;
  Image& image = *location.mapping->image;
  const std::lock_guard lock(image.mutex);
  const auto [frame, is_new] = image.frames.insert(code_key(location.linked, is_return));
  if (!is_new) return *frame;
  if (const auto named = shared_.frames.frame_named_by_source(pid_, &event, address, is_return))
    return *frame = *named;
  CodeAddress code{location.linked, is_return};
  if (const UnwindTable* table = location.table) {
    code.function_start = table->function_start(location.linked);
    // Only at a function's edge is the code worth reading, which makes its pages resident.
    if (is_return && (code.function_start == 0 || location.linked - code.function_start <= 1)) {
      code.is_return = !table->is_never_called(location.linked);
      if (code.is_return) code.function_start = table->function_start(location.linked - 1);
    }
  }
  const u64 file_offset = address - event.start + event.file_offset;
  return *frame = shared_.frames.add(BinaryFrame{image.binary, code, location.linked - file_offset});
}

const FrameRule* Process::frame_rule(u64 address, bool is_return) {
  const CodeLocation location = code_.locate(address, is_return);
  if (location.table == nullptr) return nullptr;
  const std::lock_guard lock(location.mapping->image->mutex);
  return location.mapping->image->rules.frame_rule(*location.table, location.linked, is_return);
}

bool Process::may_be_return_address(u64 address) {
  const CodeLocation location = code_.locate(address, true);
  if (location.table == nullptr) return location.mapping != nullptr;
  // A runtime may plant return addresses in its own code.
  return runtimes_.claimant(address) != nullptr || location.table->may_be_return_address(location.linked);
}

void Process::begin_walk(const Capture& capture) {
  capture_ = &capture;
  examine_copies(capture.registers.pc, false);
  if (copies_.take_changes()) take_in_copies();
  runtimes_.begin_walk(capture, time_, tid_);
}

void Process::begin_chain() {
  if (runtimes_.begin_chain(time_, tid_)) generation_ = next_generation();
}

FrameId Process::chain_frame(u64 address, bool is_return) {
  if (const FrameId* known = chain_frames_.find(code_key(address, is_return))) [[likely]]
    return *known;
  examine_copies(address, is_return);
  Runtime* runtime = runtimes_.find_claimant(address);
  const auto named = runtime != nullptr ? runtime->name_in_chain(address, is_return) : std::nullopt;
  const FrameId frame = named ? named->frame : native_frame(address, is_return);
  if (const CodeLocation location = code_.locate(address, is_return);
      location.mapping != nullptr && !location.is_jit_code() && (is_return || !location.mapping->copied_into))
    chain_frames_[code_key(address, is_return)] = frame;
  return frame;
}

std::string_view Process::function_name(u64 address) {
  const CodeLocation location = code_.locate(address);
  const auto symbol = location.table != nullptr
                          ? location.mapping->image->binary->function_at(location.linked)
                          : std::nullopt;
  return symbol ? symbol->name : std::string_view{};
}

bool Process::ends_chain(u64 address, bool is_return, u64 callee) {
  const std::array<u64, 2> key{code_key(address, is_return), callee};
  if (const bool* known = chain_ends_.find(key)) return *known;
  examine_copies(address, is_return);
  const CodeLocation location = code_.locate(address, is_return);
  if (location.table == nullptr) return false;
  Runtime* runtime = runtimes_.claimant(address);
  const auto named = runtime != nullptr ? runtime->name_in_chain(address, is_return) : std::nullopt;
  bool is_root = named ? named->is_root : is_root_at(location, is_return);
  if (!is_root && is_return) {
    // A C library without frame pointers ends every chain where it calls main or a thread's function.
    const std::string_view name = function_name(address - 1);
    is_root = name.starts_with("__libc_start_") || name == "start_thread" ||
              (base_name(location.mapping->event.file.path).starts_with("libc.") &&
               function_name(callee) == "main");
  }
  return chain_ends_[key] = is_root;
}

u64 Process::function_start(u64 address) {
  const CodeLocation location = code_.locate(address);
  const u64 start = location.table != nullptr ? location.table->function_start(location.linked) : 0;
  return start == 0 ? 0 : start + *location.mapping->bias();
}

std::optional<u64> Process::linked_address(const Binary& binary, u64 address) {
  const CodeLocation location = code_.locate(address);
  if (location.table == nullptr || location.mapping->image->binary.get() != &binary) return std::nullopt;
  return location.linked;
}

std::optional<StackEnd> Process::step_native(Cursor& cursor, const Memory& memory) {
  return step_over_native_frame(*this, sites_, *capture_, memory, cursor);
}

}  // namespace rootward
