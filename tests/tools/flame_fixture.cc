// Writes a recording that is described line by line, for the tests of the flame graph page.
//
//   flame_fixture DESCRIPTION OUT
//
// Fields are separated by tabs, and enumerations are given by number. A frame's kind is its name.
//   EVENT KIND UNIT PID TID COMM TIME COUNT VALUE DURATION END FLAGS [FRAME_KIND|inlined NAME FILE LINE]...
#include <fmt/core.h>

#include "base/text.h"
#include "formats/foreign_frames.h"
#include "formats/recording/recording.h"
#include "os/output_file.h"

namespace rootward {
namespace {

class Fields {
 public:
  explicit Fields(std::string_view line) : rest_(line) {}

  bool empty() const { return rest_.empty(); }

  std::string text() {
    std::string field(rest_.substr(0, rest_.find('\t')));
    rest_.remove_prefix(std::min(field.size() + 1, rest_.size()));
    return field;
  }

  template <class T>
  T number() {
    return static_cast<T>(parse_unsigned(text()).value_or(0));
  }

 private:
  std::string_view rest_;
};

StackId parse_stack(Fields& fields, Profile& profile) {
  std::vector<FrameDescription> frames;
  while (!fields.empty()) {
    if (const std::string kind = fields.text(); kind != "inlined" || frames.empty())
      frames.push_back({.kind = frame_kind_named(kind, true), .module_path = "/bin/program"});
    frames.back().lines.push_back({fields.text(), fields.text(), fields.number<u32>()});
  }
  StackId stack = kEmptyStack;
  for (const FrameDescription& frame : frames)
    stack = profile.stacks.intern(stack, profile.frames.add_frame(frame));
  return stack;
}

Sample parse_sample(Fields fields, Profile& profile) {
  Sample sample;
  sample.event = profile.intern_event({fields.text(), fields.number<EventKind>(), fields.number<Unit>()});
  const Thread thread{fields.number<i32>(), fields.number<i32>(), fields.text()};
  sample.thread = profile.threads.intern(thread.pid, thread.tid, thread.comm);
  sample.time = fields.number<u64>();
  sample.count = fields.number<u32>();
  sample.value = fields.number<i64>();
  sample.duration = fields.number<u64>();
  sample.end = fields.number<StackEnd>();
  sample.flags = fields.number<u8>();
  sample.stack = parse_stack(fields, profile);
  return sample;
}

Result<> write_fixture(const std::string& from, const std::string& to) {
  RW_ASSIGN(const std::string description, read_file(from));
  RW_ASSIGN(OutputFile out, OutputFile::create(to));
  Profile profile;
  RecordingWriter writer(profile, [&out](std::string_view bytes) { out.write(bytes); });
  for (const std::string_view line : split(description, '\n'))
    writer.add(parse_sample(Fields(line), profile));
  writer.finish();
  return out.commit();
}

}  // namespace
}  // namespace rootward

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  const rootward::Result<> written = rootward::write_fixture(argv[1], argv[2]);
  if (!written) fmt::print(stderr, "{}\n", written.error().message);
  return written ? 0 : 1;
} catch (const std::exception& exception) {
  std::fprintf(stderr, "%s\n", exception.what());
  return 1;
}
