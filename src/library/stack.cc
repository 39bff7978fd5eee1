#include "formats/stored_kinds.h"
#include "library/access.h"

namespace rootward::v1 {
namespace {

// A public frame is one line of a physical frame. Its index holds both numbers.
FrameId physical_frame(u64 index) { return static_cast<FrameId>(index >> 32); }
u32 line_number(u64 index) { return static_cast<u32>(index); }

const SourceLine& line_at(const Access::Tables& tables, u64 index) {
  return tables.profile.frames.lines(physical_frame(index))[line_number(index)];
}

const Function& function_at(const Access::Tables& tables, u64 index) {
  return tables.profile.frames.function(line_at(tables, index).function);
}

}  // namespace

Frame Access::frame(SharedTables tables, FrameId id, u32 line) {
  Frame made;
  made.state_ = std::move(tables);
  made.index_ = u64{id} << 32 | line;
  return made;
}

std::string_view Frame::function() const {
  return state_->profile.frames.string(function_at(*state_, index_).name);
}

std::string_view Frame::file() const { return state_->profile.frames.string(line_at(*state_, index_).file); }
std::uint32_t Frame::line() const { return line_at(*state_, index_).line; }

// The public enumeration has the same numbers as recordings of format 1.
FrameKind Frame::kind() const {
  return static_cast<FrameKind>(stored_kinds::number_of(function_at(*state_, index_).kind));
}

bool Frame::is_inlined() const { return line_number(index_) > 0; }

std::string_view Frame::module() const {
  return state_->profile.frames.module_path(line_at(*state_, index_).function);
}

std::string_view Frame::build_id() const {
  const FrameTable& frames = state_->profile.frames;
  return frames.string(frames.module(function_at(*state_, index_).module).build_id);
}

std::uint64_t Frame::address() const { return state_->profile.frames.frame(physical_frame(index_)).address; }

struct Stack::State {
  Access::SharedTables tables;
  StackId leaf;
  StackEnd end;
  bool joined;
  Access::Frames frames;
};

Stack Access::stack(SharedTables tables, const rootward::Sample& sample, Frames frames) {
  Stack made;
  made.state_ = std::make_shared<Stack::State>(Stack::State{
      std::move(tables), sample.stack, sample.end, (sample.flags & rootward::Sample::joined) != 0, frames});
  return made;
}

std::vector<Frame> Stack::frames(std::size_t at_most) const {
  const Profile& profile = state_->tables->profile;
  std::vector<Frame> found;
  found.reserve(std::min<std::size_t>(at_most, profile.stacks.depth(state_->leaf)));
  for (StackId node = state_->leaf; node != kEmptyStack && found.size() < at_most;
       node = profile.stacks.parent(node)) {
    const FrameId id = profile.stacks.frame(node);
    u32 lines = state_->frames == Access::Frames::functions ? 1 : profile.frames.frame(id).line_count;
    while (lines > 0 && found.size() < at_most) found.push_back(Access::frame(state_->tables, id, --lines));
  }
  return found;
}

std::uint64_t Stack::id() const { return state_->leaf; }
std::string_view Stack::ending() const { return describe(state_->end).name; }
std::string_view Stack::explanation() const { return describe(state_->end).cause; }
bool Stack::is_whole() const { return state_->end == StackEnd::root; }
bool Stack::is_truncated() const { return rootward::is_truncated(state_->end); }
bool Stack::is_joined() const { return state_->joined; }

}  // namespace rootward::v1
