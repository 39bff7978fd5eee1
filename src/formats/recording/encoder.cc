#include "formats/recording/encoder.h"

#include <algorithm>
#include <array>

#include "formats/recording/chunk.h"
#include "formats/recording/recording.h"

namespace rootward::recording {
namespace {

void append_text(std::string& out, std::string_view text) {
  append_uleb(out, text.size());
  out += text;
}

void append_numbers(std::string& out, auto... numbers) {
  std::array<char, sizeof...(numbers) * kLongestUleb> bytes;
  char* end = bytes.data();
  ((end = write_uleb(end, numbers)), ...);
  out.append(bytes.data(), end - bytes.data());
}

// Appends the number of entries that a table has gained, then each of them.
template <class AppendEntry>
void append_new(std::string& out, u32& done, std::size_t size, AppendEntry append_entry) {
  append_uleb(out, size - std::min<std::size_t>(done, size));
  for (; done < size; ++done) append_entry(done);
}

u64 difference(u64 value, u64 previous) { return zigzag(static_cast<i64>(value - previous)); }

std::string encode_facts(const Profile& profile, bool is_complete) {
  std::string out;
  append_numbers(out, is_complete ? 1U : 0U, profile.lost, profile.properties.size());
  for (const auto& [name, value] : profile.properties) {
    append_text(out, name);
    append_text(out, value);
  }
  append_uleb(out, profile.counters.size());
  for (const auto& [name, count] : profile.counters) {
    append_text(out, name);
    append_uleb(out, count);
  }
  append_uleb(out, profile.notes.size());
  for (const std::string& note : profile.notes) append_text(out, note);
  return out;
}

}  // namespace

void BatchEncoder::add(const Sample& sample) {
  const u64 flags = sample.flags | (sample.count != 1 ? kHasCount : 0) |
                    (sample.duration != 0 ? kHasDuration : 0) | (sample.labels != 0 ? kHasLabels : 0);
  append_numbers(samples_, flags, static_cast<u8>(sample.end), sample.event, sample.thread,
                 sample.cpu + u32{1}, difference(sample.value, previous_.value),
                 difference(sample.time, previous_.time), difference(sample.stack, previous_.stack));
  if ((flags & kHasCount) != 0) append_raw(samples_, sample.count);
  if ((flags & kHasDuration) != 0) append_uleb(samples_, sample.duration);
  if ((flags & kHasLabels) != 0) append_uleb(samples_, sample.labels);
  previous_ = sample;
}

Batch BatchEncoder::take(const Profile& profile, bool is_last) {
  std::string sizes;
  append_numbers(sizes, events_done_, threads_done_, stacks_done_, label_sets_done_);
  std::string out;
  append_new(out, events_done_, profile.events.size(), [&](u32 id) {
    const Event& event = profile.events[id];
    append_text(out, event.name);
    append_numbers(out, static_cast<u8>(event.kind), static_cast<u8>(event.unit));
  });
  append_new(out, threads_done_, profile.threads.size(), [&](u32 id) {
    const Thread& thread = profile.threads[id];
    append_numbers(out, zigzag(thread.pid), zigzag(thread.tid));
    append_text(out, thread.comm);
    append_text(out, thread.host);
  });
  append_new(out, stacks_done_, profile.stacks.size(),
             [&](u32 id) { append_numbers(out, id - profile.stacks.parent(id), profile.stacks.frame(id)); });
  append_new(out, label_sets_done_, profile.labels.size(), [&](u32 id) {
    const Labels labels = profile.labels[id];
    append_uleb(out, labels.size());
    for (const auto& [key, value] : labels) {
      append_text(out, key);
      append_text(out, value);
    }
  });
  previous_ = {};
  return {std::move(out), std::exchange(samples_, {}), encode_facts(profile, is_last), std::move(sizes)};
}

void FileEncoder::append_names(std::string& out, const FrameTable& frames) {
  append_new(out, strings_done_, frames.string_count(), [&](u32 id) { append_text(out, frames.string(id)); });
  append_new(out, modules_done_, frames.module_count(), [&](u32 id) {
    const Module& module = frames.module(id);
    append_numbers(out, module.path, module.build_id, module.address_bias);
  });
  StringId previous_name = 0;
  append_new(out, functions_done_, frames.function_count(), [&](u32 id) {
    const Function& function = frames.function(id);
    append_numbers(out, difference(function.name, previous_name), function.module, function.file,
                   function.variant, is_managed(function.kind) ? 1U : 0U);
    append_text(out, name_of(function.kind));
    previous_name = function.name;
  });
  append_new(out, frames_done_, frames.frame_count(), [&](u32 id) {
    // The start of the function repeats from frame to frame, and so compresses.
    const Frame& frame = frames.frame(id);
    append_numbers(out, frame.offset, frame.address - frame.offset, frame.line_count);
    for (const SourceLine& line : frames.lines(id)) append_numbers(out, line.function, line.file, line.line);
  });
}

std::string FileEncoder::encode(const FrameTable& frames, const Batch& batch) {
  std::string sizes;
  append_numbers(sizes, strings_done_, modules_done_, functions_done_, frames_done_);
  std::string definitions;
  append_names(definitions, frames);
  definitions += batch.stacks;
  const auto numbered = [&](ChunkKind kind, const std::string& content) {
    std::string start;
    append_uleb(start, sequence_);
    return make_chunk(kind, start + content);
  };
  std::string definitions_chunk;
  if (definitions.find_first_not_of('\0') != std::string::npos) {
    ++sequence_;
    // If both copies of earlier definitions are lost, the sizes tell which ids these ones have.
    definitions_chunk =
        numbered(ChunkKind::sizes, sizes + batch.sizes) + numbered(ChunkKind::definitions, definitions);
  }
  // All later samples depend on the definitions, so a copy stands on each side of the rest.
  std::string out = definitions_chunk;
  if (!batch.samples.empty()) out += numbered(ChunkKind::samples, batch.samples);
  out += definitions_chunk;
  if (batch.facts != last_facts_) out += make_chunk(ChunkKind::facts, batch.facts);
  last_facts_ = batch.facts;
  return out;
}

}  // namespace rootward::recording

namespace rootward {

struct RecordingWriter::State {
  const Profile& profile;
  Write write;
  recording::BatchEncoder batches{};
  recording::FileEncoder file{};

  void flush(bool is_last) { write(file.encode(profile.frames, batches.take(profile, is_last))); }
};

RecordingWriter::RecordingWriter(const Profile& profile, Write write)
    : state_(new State{profile, std::move(write)}) {
  state_->write(recording::file_header());
}

RecordingWriter::~RecordingWriter() = default;

void RecordingWriter::add(const Sample& sample) {
  state_->batches.add(sample);
  if (state_->batches.pending_bytes() >= 1 << 20) state_->flush(false);
}

void RecordingWriter::finish() { state_->flush(true); }

}  // namespace rootward
