#include "resolve/jit_frames.h"

#include "symbols/jit/process_code.h"

namespace rootward {

namespace {

// A JVM's map has one name for the code that runs every interpreted method.
constexpr std::string_view kJvmInterpreter = "Interpreter";

const UnreadRuntime& interpreted_java() {
  static const UnreadRuntime kJava{"Java",
                                   "A JVM's map does not say which methods its interpreter ran, so those are "
                                   "missing. 'rootward record' reads them from the running JVM."};
  return kJava;
}

void mark_as_uncertain(FrameDescription& frame, Notes& notes) {
  frame.lines[0].function += " [uncertain]";
  notes.add(
      "A JIT map reuses addresses and has no times, so the frames marked [uncertain] may have been other "
      "code. "
      "A jitdump file has times, and so does a recording by rootward.");
}

}  // namespace

struct JitFrames::State {
  struct Known {
    u64 version = 0;
    jit::ProcessCode::Found found;
    FrameId frame = 0;
  };

  jit::ProcessCode code;
  u64 version = 0;  // As of the last advance.
  HashMap<u64, Known> frames{};
  bool noted_unnamed = false;
};

JitFrames::JitFrames(SharedState& shared, HeldFrames& frames, UnreadFrames& unread, i32 pid)
    : shared_(shared), frames_(frames), unread_(unread), pid_(pid) {}
JitFrames::~JitFrames() = default;

void JitFrames::on_mapping(const MappingEvent& mapping) {
  was_running_ |= mapping.time == 0;
  const std::string& path = mapping.file.path;
  const bool is_dump = jit::is_jitdump_path(path);
  if (!is_dump && !is_anonymous(path) && !path.starts_with("/memfd:")) return;
  if (!state_) state_.reset(new State{{shared_.search, pid_, !was_running_, mapping.view}});
  if (is_dump) state_->code.add_dump(mapping);
}

void JitFrames::forget_frames() {
  if (!state_) return;
  state_->frames.clear();
  state_->noted_unnamed = false;
}

bool JitFrames::has_names() const { return state_ && state_->version != 0; }

bool JitFrames::advance_state_to(u64 time) {
  state_->code.advance_to(time);
  for (std::string& note : state_->code.take_notes()) shared_.notes.add(std::move(note));
  return std::exchange(state_->version, state_->code.version()) != state_->code.version();
}

std::optional<FrameId> JitFrames::frame_at(u64 address, bool is_return) {
  if (!state_) return std::nullopt;
  const auto [known, is_new] = state_->frames.insert(code_key(address, is_return));
  if (is_new || known->version != state_->version) {
    const jit::ProcessCode::Found found = state_->code.find(address - (is_return ? 1 : 0));
    if (found.log != nullptr && found != known->found) {
      const std::string_view name = jit::ProcessCode::name_of(found);
      FrameDescription frame = parse_jit_name(shared_.runtimes, name);
      if (found.is_uncertain) mark_as_uncertain(frame, shared_.notes);
      state_->code.locate(found, address, is_return, frame);
      known->frame = frames_.add(std::move(frame));
      unread_.add_named_jit_frame(known->frame);
      if (name == kJvmInterpreter) unread_.add_interpreter(known->frame, interpreted_java());
    }
    known->found = found;
    known->version = state_->version;
  }
  if (known->found.log != nullptr) return known->frame;
  if (state_->code.version() == 0 && !shared_.frames.source_namer &&
      !std::exchange(state_->noted_unnamed, true))
    shared_.notes.add(
        "Some JIT-compiled code has no names: no /tmp/perf-PID.map or jitdump file told of it.");
  return std::nullopt;
}

}  // namespace rootward
