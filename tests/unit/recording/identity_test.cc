// What tells two functions apart must survive every way of storing them.
#include <gtest/gtest.h>
#include <unistd.h>

#include <set>

#include "analysis/profile_copier.h"
#include "formats/pprof/pprof.h"
#include "formats/recording/recording.h"
#include "input/read_profile.h"

namespace rootward {
namespace {

// One sample for each function, with a line in a header.
std::vector<Sample> add_namesakes(Profile& profile) {
  FrameTable& frames = profile.frames;
  std::vector<Sample> samples;
  for (const auto& [kind, file, variant] :
       {std::tuple(FrameKind::native, "a.cc", "(int)"), std::tuple(FrameKind::native, "a.cc", "(long)"),
        std::tuple(FrameKind::native, "b.cc", "(int)"),
        std::tuple(FrameKind("go", FrameKind::compiled), "", ""),
        std::tuple(FrameKind("python", FrameKind::managed), "", ""),
        std::tuple(FrameKind("future script", FrameKind::managed), "", ""),
        std::tuple(FrameKind("future code", FrameKind::compiled), "", "")}) {
    const SourceLine line{frames.intern_function({frames.intern_string("run"), 0, kind,
                                                  frames.intern_string(file), frames.intern_string(variant)}),
                          frames.intern_string("macro.h"), 7};
    samples.push_back({.stack = profile.stacks.intern(kEmptyStack, frames.add_frame(0, 0, {&line, 1})),
                       .thread = profile.threads.intern(1, 1, "app"),
                       .event = profile.intern_event({"cycles"})});
  }
  return samples;
}

std::set<std::string> leaves_of(const Profile& profile, const std::vector<Sample>& samples) {
  const FrameTable& frames = profile.frames;
  std::set<std::string> leaves;
  for (const Sample& sample : samples) {
    const SourceLine& line = frames.lines(profile.stacks.frame(sample.stack))[0];
    const Function& function = frames.function(line.function);
    std::string text(name_of(function.kind));
    for (const StringId part : {function.name, function.variant, function.file, line.file})
      text.append("|").append(frames.string(part));
    leaves.insert(text);
  }
  return leaves;
}

template <class Write>
std::set<std::string> leaves_read_back(Write write) {
  const std::string path = testing::TempDir() + "identity-" + std::to_string(::getpid());
  Result<OutputFile> out = OutputFile::create(path);
  write(*out);
  EXPECT_TRUE(out->commit());
  Profile profile;
  SampleList list;
  EXPECT_TRUE(read_profile(path, {}, profile, list));
  ::unlink(path.c_str());
  return leaves_of(profile, list.samples);
}

TEST(Identity, SurvivesRecordingsPprofAndCopying) {
  Profile profile;
  const std::vector<Sample> samples = add_namesakes(profile);
  const std::set<std::string> expected = leaves_of(profile, samples);
  ASSERT_EQ(expected.size(), samples.size());

  EXPECT_EQ(leaves_read_back([&](OutputFile& out) { write_pprof(profile, samples, {}, out); }), expected);
  const auto write_recording = [&](OutputFile& out) {
    RecordingWriter writer(profile, [&](std::string_view bytes) { out.write(bytes); });
    for (const Sample& sample : samples) writer.add(sample);
    writer.finish();
  };
  EXPECT_EQ(leaves_read_back(write_recording), expected);

  Profile copy;
  SampleList copied;
  ProfileCopier copier(copy, {}, copied);
  copier.start(profile);
  for (const Sample& sample : samples) copier.add(sample);
  EXPECT_EQ(leaves_of(copy, copied.samples), expected);
}

}  // namespace
}  // namespace rootward
