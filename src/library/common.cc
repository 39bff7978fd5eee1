#include "calls/itrace.h"
#include "library/access.h"

namespace rootward::v1 {
namespace {

// Copies of an Options share their state, so a change is made to a copy of it.
template <class State>
ReadOptions& unshared(std::shared_ptr<const State>& state) {
  const auto own = state ? std::make_shared<State>(*state) : std::make_shared<State>();
  state = own;
  return own->read;
}

}  // namespace

std::string_view version() noexcept { return ROOTWARD_VERSION; }

Error::Error(const std::string& cause, const std::string& remedy)
    : std::runtime_error(cause), remedy_(std::make_shared<std::string>(remedy)) {}

const char* Error::remedy() const noexcept { return remedy_ ? remedy_->c_str() : ""; }

Options::Options() : state_(std::make_shared<State>()) {}

Options& Options::symfs(const std::string& folder) {
  unshared(state_).symbols.search.symfs = folder;
  return *this;
}

Options& Options::kallsyms(const std::string& path) {
  unshared(state_).symbols.kallsyms = path;
  return *this;
}

Options& Options::debug_info(bool read) {
  unshared(state_).symbols.inline_frames = read;
  return *this;
}

Options& Options::itrace(const std::string& spelling) {
  throw_if_failed(calls::parse_itrace(spelling));
  unshared(state_).branches.itrace = spelling;
  return *this;
}

}  // namespace rootward::v1
