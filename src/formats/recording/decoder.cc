#include <fmt/core.h>

#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"
#include "formats/recording/tables.h"

namespace rootward::recording {
namespace {

// Follows the chunks' sequence numbers, which tell what is a copy and what was lost.
class Decoder {
 public:
  enum class Verdict : u8 { understood, malformed, another_recording };

  Decoder(Tables& tables, Expansion& expansion) : tables_(tables), expansion_(expansion) {}

  Verdict read(const ChunkReader& chunk) {
    ByteReader in(as_bytes(chunk.content()));
    const ChunkKind kind = chunk.kind();
    if (kind == ChunkKind::facts) read_facts(in);
    if (kind != ChunkKind::definitions && kind != ChunkKind::samples && kind != ChunkKind::sizes)
      return in.ok() ? Verdict::understood : Verdict::malformed;

    // Another recording's ids would find this one's names.
    const u64 sequence = in.uleb();
    const bool is_copy = kind == ChunkKind::definitions && sequence == defined_;
    if (sequence < newest_ || (is_copy && chunk.checksum() != definitions_checksum_))
      return in.ok() ? Verdict::another_recording : Verdict::malformed;
    if ((sequence > newest_ || kind == ChunkKind::samples) && !read_waiting_samples()) in.fail();
    newest_ = sequence;

    if (kind == ChunkKind::samples && sequence == defined_ && has_facts_) {
      tables_.read_samples(in, false);
    } else if (kind == ChunkKind::samples) {
      expansion_.keep(in.remaining());
      waiting_samples_ = as_text(in.rest());
    } else if (kind == ChunkKind::sizes && sequence - defined_ > 1) {
      tables_.skip_to_sizes(in);
      defined_ = sequence - 1;
      has_lost_definitions_ = true;
    } else if (kind == ChunkKind::definitions && sequence - defined_ == 1) {
      tables_.read_definitions(in);
      defined_ = sequence;
      definitions_checksum_ = chunk.checksum();
      if (in.ok() && has_facts_ && !read_waiting_samples()) in.fail();
    }
    return in.ok() ? Verdict::understood : Verdict::malformed;
  }

  bool read_waiting_samples() {
    if (waiting_samples_.empty()) return true;
    has_lost_definitions_ |= defined_ != newest_;
    const std::string waiting = std::exchange(waiting_samples_, {});
    expansion_.release(waiting.size());
    ByteReader in(as_bytes(waiting));
    tables_.read_samples(in, defined_ != newest_);
    return in.ok();
  }

  bool is_complete() const { return is_complete_; }
  bool has_lost_definitions() const { return has_lost_definitions_; }

 private:
  void read_facts(ByteReader& in) {
    is_complete_ = tables_.read_facts(in);
    if (!in.ok() || std::exchange(has_facts_, true)) return;
    tables_.take_labels_from_facts();
    if (!read_waiting_samples()) in.fail();
  }

  Tables& tables_;
  Expansion& expansion_;
  u64 defined_ = 0;  // The tables have the sizes that these definitions left them with.
  u64 newest_ = 0;
  u32 definitions_checksum_ = 0;
  // Samples wait if the first copy of their definitions was damaged. They also wait for the first facts,
  // which follow them and give their host.
  std::string waiting_samples_;
  bool has_facts_ = false;
  bool is_complete_ = false;
  bool has_lost_definitions_ = false;
};

}  // namespace
}  // namespace rootward::recording

namespace rootward {

bool is_recording(Bytes start) {
  // The NUL in the version tells it from text that starts with the same word.
  const std::string_view text = as_text(start);
  const std::size_t last = recording::kMagic.size() + 3;
  return text.starts_with(recording::kMagic) && (text.size() <= last || text[last] == '\0');
}

Result<> read_recording(InputStream& input, Profile& profile, SampleSink& sink) {
  using Verdict = recording::Decoder::Verdict;
  Expansion expansion(&input, &profile);
  recording::ChunkReader chunks(input, expansion);
  RW_TRY(chunks.read_file_header());
  recording::Tables tables(chunks.version(), profile, sink, expansion);
  recording::Decoder decoder(tables, expansion);
  Verdict verdict = Verdict::understood;
  while (verdict == Verdict::understood && chunks.next()) verdict = decoder.read(chunks);
  if (!decoder.read_waiting_samples()) verdict = Verdict::malformed;
  profile.properties["format"] = "rootward";
  if (chunks.damaged_places() > 0) {
    profile.counters["damaged_chunks"] += chunks.damaged_places();
    profile.note(fmt::format("{} is damaged; any samples in the damaged chunks are missing.", input.name()));
  }
  if (tables.damaged_samples() > 0) profile.counters["damaged_samples"] += tables.damaged_samples();
  if (tables.has_cut_labels())
    profile.note(fmt::format("Some labels were cut: a sample keeps {} labels, and {} bytes of each value.",
                             kMostLabels, kLongestLabelValue));
  if (decoder.has_lost_definitions())
    profile.note(input.name() +
                 " has lost some names and stacks. They show as [damaged], or as truncated: corrupt-chain.");
  if (verdict == Verdict::malformed)
    profile.note(
        fmt::format("{} cannot be read past byte {}: a chunk is malformed.", input.name(), input.position()));
  else if (verdict == Verdict::another_recording)
    profile.note(input.name() +
                 " goes on with another recording, which is left out. Combine files with rootward merge.");
  else if (!decoder.is_complete())
    profile.note(input.name() +
                 " is unfinished: it is still being written, the recorder was killed, or the file was cut.");
  return {};
}

}  // namespace rootward
