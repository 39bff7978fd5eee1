// Rootward's own file format; docs/internals/format.md describes it.
#pragma once

#include <memory>

#include "model/profile.h"
#include "os/input_stream.h"

namespace rootward {

bool is_recording(Bytes start);

// `profile` must be empty.
Result<> read_recording(InputStream& input, Profile& profile, SampleSink& sink);

// Encodes the samples that it is given, and what `profile` has gained meanwhile.
class RecordingWriter final : public SampleSink {
 public:
  using Write = std::function<void(std::string_view)>;

  RecordingWriter(const Profile& profile, Write write);
  ~RecordingWriter() override;

  void add(const Sample& sample) override;

  // Writes the rest, and marks the recording as complete.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rootward
