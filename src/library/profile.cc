#include "library/access.h"
#include "model/labels.h"

namespace rootward::v1 {
namespace {

std::optional<i32> known_id(i32 id) { return id < 0 ? std::nullopt : std::optional(id); }

}  // namespace

struct Sample::State {
  const Event& event() const { return tables->profile.events[sample.event]; }
  const Thread& thread() const { return tables->profile.threads[sample.thread]; }

  Access::SharedTables tables;
  rootward::Sample sample;
  Access::Frames frames;
};

Sample Access::sample(SharedTables tables, const rootward::Sample& sample, Frames frames) {
  Sample made;
  made.state_ = std::make_shared<Sample::State>(Sample::State{std::move(tables), sample, frames});
  return made;
}

Stack Sample::stack() const { return Access::stack(state_->tables, state_->sample, state_->frames); }
std::string Sample::event() const { return state_->event().name; }
double Sample::count() const { return state_->sample.count; }
std::int64_t Sample::value() const { return state_->sample.value; }

Unit Sample::unit() const {
  switch (state_->event().unit) {
    case rootward::Unit::count: break;
    case rootward::Unit::nanoseconds: return Unit::nanoseconds;
    case rootward::Unit::bytes: return Unit::bytes;
  }
  return Unit::count;
}

std::uint64_t Sample::time() const { return state_->sample.time; }
std::uint64_t Sample::duration() const { return state_->sample.duration; }
bool Sample::start_unseen() const { return (state_->sample.flags & rootward::Sample::start_unseen) != 0; }
bool Sample::end_unseen() const { return (state_->sample.flags & rootward::Sample::end_unseen) != 0; }
std::optional<std::int32_t> Sample::pid() const { return known_id(state_->thread().pid); }
std::optional<std::int32_t> Sample::tid() const { return known_id(state_->thread().tid); }

std::optional<std::uint32_t> Sample::cpu() const {
  return state_->sample.cpu == kNoCpu ? std::nullopt : std::optional(state_->sample.cpu);
}

std::string Sample::thread_name() const { return state_->thread().comm; }

std::map<std::string, std::string> Sample::labels() const {
  return labels_of(state_->sample, state_->tables->profile);
}

struct Summary::State {
  Access::SharedTables tables;
};

Summary Access::summary(SharedTables tables) {
  Summary made;
  made.state_ = std::make_shared<Summary::State>(Summary::State{std::move(tables)});
  return made;
}

std::string Summary::property(const std::string& name) const {
  const auto& properties = state_->tables->profile.properties;
  const auto found = properties.find(name);
  return found != properties.end() ? found->second : "";
}

std::uint64_t Summary::lost() const { return state_->tables->profile.lost; }
std::vector<std::string> Summary::notes() const { return state_->tables->profile.notes; }

Summary read_profile(const std::string& path, const SampleHandler& on_sample, const Options& options) {
  const auto tables = std::make_shared<Access::Tables>();
  // The handler is not copied: what it keeps in itself is the caller's to see.
  HandlerSink sink(tables, on_sample ? SampleHandler(std::cref(on_sample)) : nullptr, Access::Frames::lines);
  throw_if_failed(rootward::read_profile(path, Access::state(options)->read, tables->profile, sink));
  return Access::summary(tables);
}

}  // namespace rootward::v1
