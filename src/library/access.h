// What lies behind the public types. Within rootward::v1 a plain name is the public type's, and the
// program's own type of that name is spelt rootward::NAME.
#pragma once

#include <rootward/profile.h>
#include <rootward/unwind.h>

#include "input/read_profile.h"

namespace rootward::v1 {

struct Options::State {
  ReadOptions read;
};

// One for each profile or process, shared by all that comes from it.
struct Frame::State {
  Profile profile;
};

struct detail::Access {
  using Tables = Frame::State;
  using SharedTables = std::shared_ptr<const Tables>;
  using ProcessState = Process::State;

  // Whether a stack's frames stand for whole functions, of which nothing inlined is shown.
  enum class Frames : bool { lines, functions };

  static Frame frame(SharedTables tables, FrameId id, u32 line);
  static Stack stack(SharedTables tables, const rootward::Sample& sample, Frames frames);
  static Sample sample(SharedTables tables, const rootward::Sample& sample, Frames frames);
  static Summary summary(SharedTables tables);

  template <class Public>
  static const auto& state(const Public& object) {
    if (!object.state_) throw Error("an object of librootward was used after it was moved from");
    return object.state_;
  }
};

using detail::Access;

// Hands the samples of a reader or a replay to the user.
class HandlerSink final : public SampleSink {
 public:
  HandlerSink(Access::SharedTables tables, SampleHandler handler, Access::Frames frames)
      : tables_(std::move(tables)), handler_(std::move(handler)), frames_(frames) {}

  void add(const rootward::Sample& sample) override {
    if (handler_) handler_(Access::sample(tables_, sample, frames_));
  }

 private:
  Access::SharedTables tables_;
  SampleHandler handler_;
  Access::Frames frames_;
};

template <class T>
void throw_if_failed(const Result<T>& result) {
  if (!result) throw Error(result.error().message, result.error().remedy);
}

}  // namespace rootward::v1
