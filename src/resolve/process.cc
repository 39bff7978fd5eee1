#include "resolve/process.h"

#include <atomic>
#include <bit>
#include <cerrno>

#include "process/live_process.h"

namespace rootward {
namespace {

// Unique across processes, so that a thread's cache cannot outlive an exec.
u64 next_generation() {
  static std::atomic<u64> last{0};
  return ++last;
}

}  // namespace

Process::Process(Machine& machine, i32 pid)
    : machine_(machine), pid_(pid), jit_(machine, pid), generation_(next_generation()) {}

Process::~Process() {
  if (settings_published_) machine_.control->forget(pid_);
}

void Process::inherit_from(const Process& parent) {
  space_ = parent.space_;
  for (const auto& range : space_.ranges()) {
    if (range.content->image != nullptr) unexamined_.push_back(range.content);
    jit_.on_mapping(range.content->event);
    note_code_end(range.end);
  }
  settings_ = parent.settings_;
  if (parent.settings_published_) publish_settings();
}

void Process::map(const MappingEvent& event) {
  const auto mapping = std::make_shared<Mapping>(Mapping{event});
  mapping->event.opened.reset();
  if (!is_anonymous(event.file.path)) {
    mapping->image = machine_.image_of(event);
    unexamined_.push_back(mapping);
  }
  // A JIT makes its pages writable and executable again all the time, which changes nothing.
  const auto* old = space_.find(event.start);
  const u64 end = event.start + event.length;
  note_code_end(end);
  const bool same_kind =
      mapping->image == nullptr && old != nullptr && old->content->image == nullptr && end <= old->end;
  if (!same_kind && space_.map(event.start, end, mapping)) forget_claims();
  jit_.on_mapping(event);
  // A runtime may have to tell the BPF program something before the next sample.
  if (is_live()) detect_runtimes();
}

void Process::forget_frames() {
  runtimes_.clear();
  forget_claims();
  jit_.forget_frames();
  // One that only this list holds has been mapped over.
  for (std::shared_ptr<Mapping>& mapping : std::exchange(runtime_mappings_, {}))
    if (mapping.use_count() > 1) unexamined_.push_back(std::move(mapping));
  detect_runtimes();
}

void Process::prepare(u64 time, i32 tid) {
  time_ = time;
  tid_ = tid;
  if (!unexamined_.empty()) detect_runtimes();
  if (jit_.advance_to(time)) generation_ = next_generation();
}

void Process::detect_runtimes() {
  for (const std::shared_ptr<Mapping>& mapping : std::exchange(unexamined_, {})) {
    if (std::any_of(runtime_mappings_.begin(), runtime_mappings_.end(),
                    [&](const auto& known) { return known->image == mapping->image; }))
      continue;
    if (place_in(*mapping, mapping->event.start).table == nullptr) continue;
    if (std::unique_ptr<Runtime> runtime = detect_runtime({mapping->image->binary, *mapping->bias}, *this)) {
      runtimes_.push_back(std::move(runtime));
      runtime_mappings_.push_back(mapping);
      forget_claims();
    }
  }
}

void Process::forget_claims() {
  forget_sites();
  claims_.clear();
  chain_frames_.clear();
  chain_ends_.clear();
  generation_ = next_generation();
}

Process::Place Process::locate(u64 address, bool is_return) {
  // A call may be the last instruction of a mapping.
  const auto* range = space_.find(address);
  if (range == nullptr && is_return) range = space_.find(address - 1);
  return range == nullptr ? Place{} : place_in(*range->content, address);
}

Process::Place Process::place_in(Mapping& mapping, u64 address) {
  const MappingEvent& event = mapping.event;
  UnwindTable* table = mapping.image != nullptr ? mapping.image->table() : nullptr;
  if (table != nullptr && !mapping.bias)
    if (const auto linked = mapping.image->binary->elf()->address_of_offset(event.file_offset))
      mapping.bias = event.start - *linked;
  if (!mapping.bias) return {&mapping, nullptr, address - event.start + event.file_offset};
  return {&mapping, table, address - *mapping.bias};
}

bool Process::is_jit_code(const Place& place) const {
  if (place.mapping == nullptr || place.table != nullptr) return false;
  return place.mapping->image == nullptr || place.mapping->event.file.path.starts_with("/memfd:");
}

Runtime* Process::runtime_for(u64 address) {
  if (runtimes_.empty()) return nullptr;
  if (Runtime** known = claims_.find(address)) return *known;
  return claims_[address] = claimant_of(address);
}

Runtime* Process::claimant_of(u64 address) {
  const auto owner = std::find_if(runtimes_.begin(), runtimes_.end(),
                                  [&](auto& runtime) { return runtime->claims(address); });
  return owner == runtimes_.end() ? nullptr : owner->get();
}

Site Process::resolve(u64 address, bool is_return) {
  const Place place = locate(address, is_return);
  if (place.mapping == nullptr) return {{.kind = Rule::not_code}};
  if (is_jit_code(place)) return {{.kind = Rule::frame_pointer}};
  const Rule rule =
      place.table != nullptr ? place.table->rule(place.linked, is_return) : Rule{.kind = Rule::no_binary};
  return {rule, runtime_for(address) != nullptr ? Site::kAskEachTime : native_frame(address, is_return)};
}

FrameId Process::native_frame(u64 address, bool is_return) {
  const Place place = locate(address, is_return);
  if (place.mapping == nullptr) return machine_.unknown_frame(pid_, nullptr, address, is_return);
  const MappingEvent& event = place.mapping->event;
  if (is_jit_code(place)) {
    const std::optional<FrameId> named = jit_.frame_at(address, is_return);
    return named ? *named : machine_.unknown_frame(pid_, &event, address, is_return);
  }
  Image& image = *place.mapping->image;
  const auto [frame, is_new] = image.frames.insert(code_key(place.linked, is_return));
  if (!is_new) return *frame;
  if (const auto named = machine_.frame_named_by_source(pid_, &event, address, is_return))
    return *frame = *named;
  CodeAddress code{place.linked, is_return};
  if (place.table != nullptr) {
    code.function_start = place.table->function_start(place.linked);
    // Only at a function's edge is the code worth reading, which makes its pages resident.
    if (is_return && (code.function_start == 0 || place.linked - code.function_start <= 1)) {
      code.is_return = !place.table->is_never_called(place.linked);
      if (code.is_return) code.function_start = place.table->function_start(place.linked - 1);
    }
  }
  const u64 file_offset = address - event.start + event.file_offset;
  return *frame = machine_.add_frame(BinaryFrame{image.binary, code, place.linked - file_offset});
}

const FrameRule* Process::frame_rule(u64 address, bool is_return) {
  const Place place = locate(address, is_return);
  return place.table != nullptr ? place.table->frame_rule(place.linked, is_return) : nullptr;
}

bool Process::may_be_return_address(u64 address) {
  const Place place = locate(address, true);
  if (place.table == nullptr) return place.mapping != nullptr;
  // A runtime may plant return addresses in its own code.
  return runtime_for(address) != nullptr || place.table->may_be_return_address(place.linked);
}

void Process::begin_walk(const Capture& capture) {
  capture_ = &capture;
  for (const auto& runtime : runtimes_) runtime->begin(capture, time_, tid_);
}

FrameId Process::chain_frame(u64 address, bool is_return) {
  if (const FrameId* known = chain_frames_.find(code_key(address, is_return))) [[likely]]
    return *known;
  Runtime* runtime = claimant_of(address);
  const auto named = runtime != nullptr ? runtime->name_in_chain(address, is_return) : std::nullopt;
  const FrameId frame = named ? named->frame : native_frame(address, is_return);
  if (const Place place = locate(address, is_return); place.mapping != nullptr && !is_jit_code(place))
    chain_frames_[code_key(address, is_return)] = frame;
  return frame;
}

std::string_view Process::function_name(u64 address) {
  const Place place = locate(address);
  const auto symbol =
      place.table != nullptr ? place.mapping->image->binary->function_at(place.linked) : std::nullopt;
  return symbol ? symbol->name : std::string_view{};
}

bool Process::ends_chain(u64 address, bool is_return, u64 callee) {
  const u64 key = code_key(address, is_return) ^ std::rotl(callee, 32);
  if (const bool* known = chain_ends_.find(key)) return *known;
  const Place place = locate(address, is_return);
  if (place.table == nullptr) return false;
  Runtime* runtime = runtime_for(address);
  const auto named = runtime != nullptr ? runtime->name_in_chain(address, is_return) : std::nullopt;
  bool is_root = named ? named->is_root : place.table->rule(place.linked, is_return).kind == Rule::root;
  if (!is_root && is_return) {
    // A C library without frame pointers ends every chain where it calls main or a thread's function.
    const std::string_view name = function_name(address - 1);
    is_root =
        name.starts_with("__libc_start_") || name == "start_thread" ||
        (base_name(place.mapping->event.file.path).starts_with("libc.") && function_name(callee) == "main");
  }
  return chain_ends_[key] = is_root;
}

Resolver::Code Process::code_at(u64 address) {
  const auto* range = space_.find(address);
  if (range == nullptr) return {};
  const Place place = place_in(*range->content, address);
  return {place.mapping->image != nullptr ? place.mapping->image->binary : nullptr, place.linked,
          range->start, range->end};
}

std::size_t Process::read_live(u64 address, std::span<u8> into) {
  if (!is_live()) return 0;
  // Once the main thread has exited, only the other threads' ids lead to the memory.
  const std::size_t size = read_process_memory(pid_, address, into);
  return size == 0 && errno == ESRCH && tid_ > 0 ? read_process_memory(tid_, address, into) : size;
}

bool Process::is_anonymous_code(u64 address) { return is_jit_code(locate(address)); }

u64 Process::function_start(u64 address) {
  const Place place = locate(address);
  const u64 start = place.table != nullptr ? place.table->function_start(place.linked) : 0;
  return start == 0 ? 0 : start + *place.mapping->bias;
}

std::optional<u64> Process::linked_address(const Binary& binary, u64 address) {
  const Place place = locate(address);
  if (place.table == nullptr || place.mapping->image->binary.get() != &binary) return std::nullopt;
  return place.linked;
}

std::optional<StackEnd> Process::step_native(Cursor& cursor, const Memory& memory) {
  return step_over_native_frame(*this, *capture_, memory, cursor);
}

bool Process::set_plan(PlanKind kind, const CapturePlan& plan) {
  settings_.plans[static_cast<std::size_t>(kind)] = plan;
  return publish_settings();
}

bool Process::publish_settings() {
  if (machine_.control == nullptr || !machine_.control->set(pid_, settings_)) return false;
  return settings_published_ = true;
}

void Process::tune_open_stack_bound(const Capture& capture, const Walk& walk) {
  constexpr u64 kSmallestBound = 64 << 10;
  constexpr u64 kLargestBound = u64{1} << 30;
  const u64 used = walk.last_sp - capture.registers[abi_of(capture.arch).sp];
  if (used > kLargestBound || (walk.end != StackEnd::root && walk.end != capture.beyond_copy)) return;
  largest_open_stack_ = std::max(largest_open_stack_, used);
  const u64 bound = std::max(kSmallestBound, std::bit_ceil(largest_open_stack_ * 4));
  if (bound == settings_.open_stack_bound ||
      (walk.end != StackEnd::root && bound < settings_.open_stack_bound))
    return;
  settings_.open_stack_bound = bound;
  publish_settings();
}

}  // namespace rootward
