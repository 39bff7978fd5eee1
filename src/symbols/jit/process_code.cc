#include "symbols/jit/process_code.h"

#include "os/clock.h"

namespace rootward::jit {

ProcessCode::ProcessCode(const BinarySearch& search, i32 pid, bool from_start, ProcessView::Ptr view)
    : files_(search, pid, std::move(view)), live_(search.live), from_start_(from_start) {}

void ProcessCode::open(std::optional<FollowedLog>& log, Result<UniqueFd> file, FollowedLog::Format format) {
  if (!file) notes_.push_back(file.error().message);
  if (!file || !*file) return;
  log.emplace(std::move(*file), format);
  // A process that was attached to had probably written most of its map by then.
  if (!live_) log->read_finished(from_start_ ? Code::kUnknownTime : 0);
}

void ProcessCode::add_dump(const MappingEvent& marker) {
  if (dump_) return;
  dump_path_ = marker.file.path;
  open(dump_, files_.open_dump(marker), FollowedLog::Format::jitdump);
  caught_up_at_ = 0;
}

void ProcessCode::look_for_map() {
  if (map_ || gave_up_on_map_) return;
  Result<UniqueFd> file = files_.open_map();
  gave_up_on_map_ = !live_ || !file;
  open(map_, std::move(file), FollowedLog::Format::perf_map);
}

void ProcessCode::advance_to(u64 time) {
  // Samples arrive late, so one look at the files serves many of them.
  const bool is_behind = live_ && time >= caught_up_at_;
  if (is_behind) caught_up_at_ = monotonic_now();
  if (is_behind || !live_) look_for_map();
  for (std::optional<FollowedLog>* log : {&map_, &dump_}) {
    if (!*log) continue;
    if (is_behind) (*log)->catch_up();
    if (const std::string limit = (*log)->take_passed_limit(); !limit.empty())
      notes_.push_back((log == &dump_ ? dump_path_ : files_.map_path()) + " is not used: " + limit +
                       ". Its code has no names.");
    (*log)->codes.advance_to(time);
  }
}

u64 ProcessCode::version() const {
  return (map_ ? map_->codes.version() : 0) + (dump_ ? dump_->codes.version() : 0);
}

ProcessCode::Found ProcessCode::find(u64 address) {
  // A dump has times and lines, but a running compiler may hold megabytes of it in a buffer.
  for (std::optional<FollowedLog>* log : {live_ ? &map_ : &dump_, live_ ? &dump_ : &map_}) {
    const std::optional<u32> index = *log ? (*log)->codes.find(address) : std::nullopt;
    if (!index) continue;
    // A finished map has no times. Samples rule out earlier code only if they cover the process's whole life.
    const bool is_untimed = !live_ && log == &map_;
    return {&**log, *index, is_untimed && (*log)->codes.has_rival(address, *index, from_start_ ? *index : 0)};
  }
  return {};
}

std::string_view ProcessCode::name_of(const Found& found) {
  CodeLog& codes = found.log->codes;
  return codes.strings[codes[found.index].name];
}

void ProcessCode::locate(const Found& found, u64 address, bool is_return, FrameDescription& frame) const {
  CodeLog& codes = found.log->codes;
  const Code& code = codes[found.index];
  if (frame.module_path.empty())
    frame.module_path = dump_ && found.log == &*dump_ ? dump_path_ : files_.map_path();
  frame.address = address;
  frame.offset = address - code.start;
  if (const CodeLine* line = codes.line_at(code, address - (is_return ? 1 : 0))) {
    // The line may be that of an inlined function, in another file.
    frame.lines[0].defined_in = frame.lines[0].file;
    frame.lines[0].file = codes.strings[line->file];
    frame.lines[0].line = line->line;
  }
}

}  // namespace rootward::jit
