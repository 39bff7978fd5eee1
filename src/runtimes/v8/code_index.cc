#include "runtimes/v8/code_index.h"

#include "os/clock.h"

namespace rootward::v8 {
namespace {

constexpr u64 kFeedbackShared = 24;
constexpr u64 kBytesPerFailure = 32;
constexpr u64 kPauseWithoutClues = 200'000'000;

u64 extent_of(const Code& code) { return code.kind == Code::bytecode ? 1 : code.size; }

}  // namespace

// Without the count, each look starts an era.
void CodeIndex::look_at_count() {
  if (owner_ == 0) return;
  const std::optional<u32> offset = heap_.layout().collection_count;
  const u64 before = monotonic_now();
  const std::string word = heap_.bytes(owner_ + offset.value_or(0), sizeof(u32));
  is_gone_ = word.empty() && heap_.budget().work(0);
  if (word.empty()) return;
  const auto count = offset ? std::optional(load<u32>(word.data())) : std::nullopt;
  if (era_ != nullptr && count && count == era_->count) {
    era_->checked = before;
    return;
  }
  heap_.forget_maps();
  era_ = std::make_shared<Era>(
      Era{count, era_ == nullptr && count == 0U ? 0 : monotonic_now(), before, ++eras_});
}

std::array<Tagged, 3> CodeIndex::suggested_by(const FrameClues& clues) {
  return {heap_.field(clues.closure, heap_.layout().closure_shared),
          heap_.field(clues.feedback[0], kFeedbackShared), heap_.field(clues.feedback[1], kFeedbackShared)};
}

std::optional<ScriptFunction> CodeIndex::read_function(Tagged shared) {
  const u64 owner = heap_.object(shared).type == heap_.layout().types.shared ? heap_.owner_of(shared) : 0;
  if (owner == 0) return std::nullopt;
  // A thread may enter another isolate, whose scripts have their own ids.
  if (owner != std::exchange(owner_, owner)) {
    functions_.emplace(heap_);
    if (era_ != nullptr) era_->count.reset();
    look_at_count();
  }
  return functions_->read(shared);
}

bool CodeIndex::has_freed_nothing(Tagged object) {
  const std::optional<u32> offset = heap_.layout().collection_count;
  return offset &&
         heap_.bytes(heap_.owner_of(object) + *offset, sizeof(u32)) == std::string(sizeof(u32), '\0');
}

Tagged CodeIndex::find_owner(const Object& bytecode, u64 address, const FrameClues& clues, u64 time) {
  if (!functions_) functions_.emplace(heap_);
  for (const Tagged shared : suggested_by(clues))
    if (functions_->bytecode_of(shared) == bytecode.self) return shared;
  for (const Entry* earlier : {entry_at(address), entry_at(bytecode.self)})
    if (earlier != nullptr && !earlier->known.code.functions.empty())
      if (const Tagged shared = earlier->known.code.functions[0].shared;
          functions_->bytecode_of(shared) == bytecode.self)
        return shared;
  if (const u64* failed = failed_at_.find(bytecode.self); failed != nullptr && time <= *failed) return 0;
  Tagged shared = functions_->search_for_owner(bytecode);
  // While a program starts, most scripts are new to us and their closures move within milliseconds.
  if (shared == 0 && (era_ == nullptr || era_->count == 0U)) {
    shared = functions_->scan_for_owner(bytecode.self);
    if (shared != 0 && !has_freed_nothing(shared)) shared = 0;
  }
  if (shared == 0) {
    // A chain's frames have no clues, so the next ones would fail too.
    failed_at_[bytecode.self] = monotonic_now() + (clues.closure == 0 ? kPauseWithoutClues : 0);
    bytes_kept_ += kBytesPerFailure;
  }
  return shared;
}

CodeIndex::Reading CodeIndex::read_bytecode(Tagged array, const FrameClues& clues, u64 time) {
  const Object object = heap_.object(array);
  if (object.type != heap_.layout().types.bytecode) return {std::nullopt, true};
  std::optional<ScriptFunction> function = read_function(find_owner(object, array, clues, time));
  if (!function) return {};
  return {Code{Code::bytecode, array, object.at<u32>(kLengthOffset + 4), {std::move(*function)}}};
}

CodeIndex::Reading CodeIndex::read_compiled(u64 address, const FrameClues& clues, u64 time) {
  if (const u64* failed = failed_at_.find(address); failed != nullptr && time <= *failed)
    return {std::nullopt, true};
  if (clues.wasm_instance != 0) return {wasm_.find(address, clues.wasm_instance)};
  const std::optional<CodeObject> found = find_code_object(heap_, address);
  if (!found) {
    if (heap_.budget().work(0)) failed_at_[address] = monotonic_now();
    bytes_kept_ += kBytesPerFailure;
    return {std::nullopt, true};
  }
  Code code{kind_of(heap_.layout(), *found), found->start, found->size};
  if (code.kind == Code::regular_expression)
    if (const auto pattern = pattern_of(heap_, *found, clues.regular_expression))
      code.label = "RegExp:" + *pattern;
  if (code.kind != Code::baseline && code.kind != Code::optimised) return {std::move(code)};
  Tagged shared = 0;
  if (code.kind == Code::optimised) {
    // Code that V8 has given up may have lost its data.
    shared = owner_of_optimised(heap_, *found);
    if (shared == 0) return {std::nullopt, true};
  } else if (const Object bytecode = bytecode_of_baseline(heap_, *found);
             bytecode.type == heap_.layout().types.bytecode) {
    shared = find_owner(bytecode, address, clues, time);
  }
  std::optional<ScriptFunction> function = read_function(shared);
  if (!function) return {};
  code.functions.push_back(std::move(*function));
  if (!read_code_tables(heap_, *functions_, *found, code)) return {};
  return {std::move(code)};
}

CodeIndex::Entry* CodeIndex::entry_at(u64 address) {
  auto entry = entries_.upper_bound(address);
  if (entry == entries_.begin()) return nullptr;
  --entry;
  return address - entry->first < extent_of(entry->second.known.code) ? &entry->second : nullptr;
}

CodeIndex::Entry& CodeIndex::store(Code code, u64 since, u64 time) {
  const u64 start = code.start;
  if (const Entry* overlapped = entry_at(start)) entries_.erase(u64{overlapped->known.code.start});
  auto next = entries_.lower_bound(start);
  while (next != entries_.end() && next->first - start < extent_of(code)) next = entries_.erase(next);
  bytes_kept_ += code.bytes();
  return entries_[start] = {{std::move(code)}, since, era_, era_ != nullptr && time < era_->began};
}

// It takes one collection to free an address and a second to free it again, so after only one the sample
// cannot have meant other code. A heap that has gone hides its last collections, so it must have been a quiet
// one.
bool CodeIndex::has_left_nothing(const Entry& entry, u64 time) const {
  constexpr u64 kQuietEra = 100'000'000;
  const Era& era = *entry.era;
  if (time < entry.since || (entry.may_be_dead && era.count) || !heap_.budget().work(0)) return false;
  if (is_gone_)
    return entry.era == era_ && (era.count ? era.count == 0U || era.began + kQuietEra < era.checked
                                           : entry.since + kQuietEra < era.checked);
  // WebAssembly's code is also freed between collections, once a better compiler has replaced it.
  if (entry.known.code.kind == Code::webassembly) return false;
  return era.number + 1 == era_->number && era.count && era_->count == *era.count + 1;
}

bool CodeIndex::is_vouched_for(const Code& code, const FrameClues& clues, u64 time) {
  if (code.functions.empty()) return code.label.empty();
  const ScriptFunction& function = code.functions[0];
  // When we have only just attached, no script is known yet. One with a name rarely lives for just a moment.
  const bool is_first_look = era_ != nullptr && era_->number == 1 && function.script->name != kUnnamedScript;
  if (function.script->known_since > time && !is_first_look) return false;
  const std::array<Tagged, 3> suggested = suggested_by(clues);
  return std::ranges::find(suggested, function.shared) != suggested.end();
}

KnownCode* CodeIndex::verify(u64 address, bool is_bytecode, const FrameClues& clues, u64 time) {
  if (era_ != nullptr && time > era_->checked && !is_gone_) look_at_count();
  Entry* entry = entry_at(address);
  if (entry != nullptr && (entry->known.code.kind == Code::bytecode) != is_bytecode) entry = nullptr;
  // The object that has the pattern is often young and gone, so each sample gets its turn.
  const bool may_gain_label = entry != nullptr && entry->known.code.kind == Code::regular_expression &&
                              entry->known.code.label.empty() && is_object(clues.regular_expression);
  if (entry == nullptr || !entry->answers_for(time) || may_gain_label) {
    const std::shared_ptr<const Era> before = era_;
    Reading reading = is_bytecode ? read_bytecode(address, clues, time) : read_compiled(address, clues, time);
    if (heap_.layout().collection_count || !reading.code) look_at_count();
    if (!reading.code) {
      const bool is_vacant = reading.is_vacant || is_gone_;
      return is_vacant && entry != nullptr && entry->era != nullptr && has_left_nothing(*entry, time)
                 ? &entry->known
                 : nullptr;
    }
    if (!heap_.budget().keep(reading.code->bytes()) || !heap_.budget().work(0)) return nullptr;
    const bool is_unchanged = entry != nullptr && entry->known.code.is_same_as(*reading.code);
    // A collection that began while we read may have torn what we have.
    if (before != nullptr && before != era_ && !is_unchanged) return nullptr;
    const u64 began = era_ != nullptr ? era_->began : monotonic_now();
    entry = &store(std::move(*reading.code), is_unchanged ? std::min(entry->since, began) : began, time);
  }
  if (time >= entry->since || time == entry->vouched_at) return &entry->known;
  if (!is_vouched_for(entry->known.code, clues, time)) return nullptr;
  entry->vouched_at = time;
  return &entry->known;
}

// A recursion has the same code in thousands of frames. To fail at each would put us so far behind that all
// the closures of later samples had moved too.
KnownCode* CodeIndex::find(u64 address, bool is_bytecode, const FrameClues& clues, u64 time) {
  constexpr u32 kMostFailures = 3;
  if (std::exchange(sample_time_, time) != time && failures_.size() != 0) failures_.clear();
  const u32* failures = failures_.size() != 0 ? failures_.find(address) : nullptr;
  if (failures != nullptr && *failures == kMostFailures) return nullptr;
  KnownCode* known = verify(address, is_bytecode, clues, time);
  if (known == nullptr) ++failures_[address];
  return known;
}

}  // namespace rootward::v8
