#include "sinks/own_tables.h"

#include <gtest/gtest.h>

namespace rootward {
namespace {

TEST(OwnTables, HoldOnlyWhatTheSinksSamplesUseAndOutliveTheRunsIds) {
  Profile profile;
  FrameIds frames(0);
  frames.keep_frames();
  const auto sample_in = [&](const std::string& function) {
    const FrameId frame = frames.add(FrameDescription{{{function}}});
    return Sample{.stack = profile.stacks.intern(kEmptyStack, frame),
                  .thread = profile.threads.intern(1, 1, function)};
  };
  const RunTables run{profile, frames};
  OwnTables own(run);
  sample_in("unseen");
  const Sample first = own.copy(sample_in("first"));
  EXPECT_EQ(own.profile.stacks.frame(first.stack), 0U);
  EXPECT_EQ(own.take_new_frames().size(), 1U);

  profile.stacks = {};
  profile.threads = {};
  own.forget_ids(frames.free_unused({false, false}, [](const Binary&) { return false; }));
  const Sample second = own.copy(sample_in("second"));
  EXPECT_NE(second.stack, first.stack);
  EXPECT_EQ(own.profile.threads[second.thread].comm, "second");
  EXPECT_EQ(std::get<FrameDescription>(own.take_new_frames().at(0)).lines[0].function, "second");
}

}  // namespace
}  // namespace rootward
