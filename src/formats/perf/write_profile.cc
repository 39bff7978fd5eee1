#include "formats/perf/write_profile.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "base/text.h"
#include "formats/perf/chain_builder.h"
#include "formats/perf/file_facts.h"

namespace rootward::perf {
namespace {

constexpr u64 kWrittenFields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                               PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;

// All but the header, those fields, the CPU and the chain's length.
constexpr std::size_t kMostChainWords = kLargestRecord / 8 - 9;

constexpr u64 kUsualKernelStart = 0xffff'ffff'8100'0000;
constexpr std::size_t kDepthThatPerfShows = 127;
constexpr double kMostRepeatedBytes = 1 << 28;

// Threads that have no ids get ones above the kernel's greatest.
constexpr i32 kFirstMadeUpThread = 1 << 22;

bool is_pipe(const std::string& path) {
  struct stat status {};
  if ((path == "-" ? fstat(STDOUT_FILENO, &status) : stat(path.c_str(), &status)) != 0) return false;
  return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
}

// perf would want a tracepoint's format, so every event is a software one under its own name.
Attribute attribute_for(const Event& event, u64 id, bool with_cpu) {
  Attribute attribute{
      .type = PERF_TYPE_SOFTWARE,
      .config = event.unit == Unit::nanoseconds ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_CONTEXT_SWITCHES,
      .sample_period = 1,
      .sample_type = kWrittenFields | (with_cpu ? u64{PERF_SAMPLE_CPU} : 0),
      .name = event.name,
      .ids = {id}};
  attribute.clockid = encode_kind_and_unit(event);
  attribute.set(Attribute::sample_id_all);
  return attribute;
}

FileOutline outline_of(const Profile& profile, std::span<const Sample> samples) {
  FileOutline outline;
  const bool with_cpu =
      std::any_of(samples.begin(), samples.end(), [](const Sample& sample) { return sample.cpu != kNoCpu; });
  for (const Event& event : profile.events.empty() ? std::vector<Event>{{"samples"}} : profile.events)
    outline.attributes.push_back(attribute_for(event, outline.attributes.size() + 1, with_cpu));
  outline.features[kVersionFeature] = text_feature(kOurVersion);
  for (const auto& [property, feature] :
       {std::pair("host", kHostNameFeature), std::pair("kernel", kOsReleaseFeature),
        std::pair("arch", kArchFeature)})
    if (const auto value = profile.properties.find(property); value != profile.properties.end())
      outline.features[feature] = text_feature(value->second);
  if (const auto command = profile.properties.find("command"); command != profile.properties.end()) {
    append_raw(outline.features[kCommandLineFeature], u32{1});
    outline.features[kCommandLineFeature] += text_feature(command->second);
  }
  return outline;
}

// Only samples are dated. perf applies an undated record when it reads it, which
// keeps the order of the file as long as the samples before it have been passed on.
class RecordWriter {
 public:
  RecordWriter(const Profile& profile, std::span<const Sample> samples, const FileOutline& outline)
      : profile_(profile),
        samples_(samples),
        attributes_(outline.attributes),
        chains_(profile, attributes_.front()) {
    double size = 0;
    for (const Sample& sample : samples)
      size += std::max(sample.count, 0.0) * 8 * (12 + profile.stacks.depth(sample.stack));
    repeats_sums_ = size <= kMostRepeatedBytes;
  }

  void write(const std::function<void(std::string_view)>& emit) {
    chains_.start_over();
    names_.clear();
    cut_stacks_ = 0;
    // No address lies in it, but without one perf warns that the kernel's symbols were hidden.
    append_mapping(out_, attributes_.front(),
                   {.pid = kKernelPid,
                    .start = kUsualKernelStart,
                    .length = 4096,
                    .file_offset = kUsualKernelStart,
                    .file = {std::string(kKernelImage) + "_text"}});
    if (profile_.lost != 0) append_loss();
    for (std::size_t index = 0; index < samples_.size(); ++index) {
      append(samples_[index]);
      if (index % kSamplesInRound == kSamplesInRound - 1) append_record(out_, kFinishedRoundRecord, 0, {});
      emit(out_);
      out_.clear();
    }
    append_record(out_, kFinishedRoundRecord, 0, {});
    emit(std::exchange(out_, {}));
  }

  WriteSummary summary() const {
    WriteSummary summary{cut_stacks_, {}};
    if (cut_stacks_ != 0)
      summary.notes.push_back(fmt::format(
          "{} {} cut to about {} frames, which is all that perf.data can hold.", with_commas(cut_stacks_),
          cut_stacks_ == 1 ? "stack was" : "stacks were", with_commas(chains_.greatest_depth())));
    if (chains_.greatest_depth() > kDepthThatPerfShows)
      summary.notes.push_back(fmt::format("perf shows only {} frames unless it is given --max-stack {}.",
                                          kDepthThatPerfShows, chains_.greatest_depth()));
    if (chains_.has_own_user_names())
      summary.notes.emplace_back(
          "Frames that have no binary here are named in the file itself, and perf marks them [k].");
    if (left_out_negative_) summary.notes.emplace_back("Samples of negative weight were left out.");
    return summary;
  }

 private:
  static constexpr std::size_t kSamplesInRound = 4096;

  void append_loss() {
    std::string body;
    append_raw(body, u64{1});
    append_raw(body, profile_.lost);
    append_kernel_record(out_, attributes_.front(), PERF_RECORD_LOST, 0, body, {.id = 1});
  }

  // Sets the record's ids, and gives the thread its name if it bears another.
  void introduce_thread(const Sample& sample) {
    const Thread& thread = profile_.threads[sample.thread];
    record_.tid = thread.tid >= 0 ? thread.tid : kFirstMadeUpThread + static_cast<i32>(sample.thread);
    record_.pid = thread.pid >= 0 ? thread.pid : record_.tid;
    const auto [named, is_new] = names_.insert(static_cast<u32>(record_.tid));
    if (!is_new && *named == sample.thread) return;
    *named = sample.thread;
    // Two rounds make perf pass on all that it holds, so the new name applies from here on.
    for (int round = 0; round < 2 && !is_new; ++round) append_record(out_, kFinishedRoundRecord, 0, {});
    append_task(out_, attributes_.front(),
                {.kind = TaskEvent::rename,
                 .pid = record_.pid,
                 .tid = record_.tid,
                 .comm = thread.comm.empty() ? "unknown" : thread.comm});
  }

  void append(const Sample& sample) {
    if (!(sample.count > 0) || sample.value < 0) {
      left_out_negative_ |= sample.count < 0 || sample.value < 0;
      return;
    }
    introduce_thread(sample);
    const bool fits = chains_.build(sample, record_.pid, kMostChainWords, chain_, out_);
    const u8 verdict[] = {static_cast<u8>(fits ? sample.end : StackEnd::max_stack), sample.flags};
    const auto leaf = std::find_if(chain_.begin(), chain_.end(),
                                   [](u64 word) { return word < static_cast<u64>(PERF_CONTEXT_MAX); });
    const bool in_kernel = leaf != chain_.end() && leaf[-1] == static_cast<u64>(PERF_CONTEXT_KERNEL);
    record_.misc = in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    record_.ip = leaf != chain_.end() ? *leaf : 0;
    record_.id = sample.event + 1;
    record_.time = sample.time;
    record_.cpu = sample.cpu == kNoCpu ? 0 : sample.cpu;
    record_.chain = chain_;
    record_.raw = verdict;

    // perf counts records and adds up periods, so a sum of samples becomes as many records.
    const auto count = static_cast<u64>(std::clamp(std::round(sample.count), 1.0, 1e18));
    const bool is_sum = (sample.flags & Sample::summed) != 0 && sample.end != StackEnd::not_sampled;
    const u64 copies = repeats_sums_ && is_sum ? count : 1;
    const u64 total = sample.value != 0 ? sample.value : count;
    for (u64 copy = 0; copy < copies; ++copy) {
      record_.period = total / copies + (copy < total % copies ? 1 : 0);
      append_sample(out_, attributes_[sample.event], record_);
    }
    if (!fits) cut_stacks_ += copies;
  }

  const Profile& profile_;
  std::span<const Sample> samples_;
  const std::vector<Attribute>& attributes_;
  ChainBuilder chains_;
  bool repeats_sums_ = false;
  bool left_out_negative_ = false;
  u64 cut_stacks_ = 0;
  HashMap<u64, ThreadId> names_;  // What each thread id stands for at present.
  SampleRecord record_;
  std::vector<u64> chain_;
  std::string out_;
};

}  // namespace

Result<WriteSummary> write_perf_data(const Profile& profile, std::span<const Sample> samples, OutputFile& out,
                                     const std::string& path) {
  const FileOutline outline = outline_of(profile, samples);
  RecordWriter writer(profile, samples, outline);
  const auto write = [&](std::string_view bytes) { out.write(bytes); };
  if (is_pipe(path)) {
    out.write(outline.pipe_head());
    writer.write(write);
    return writer.summary();
  }
  // The header holds the size of the records, and an output cannot be sought in.
  u64 size = 0;
  writer.write([&](std::string_view bytes) { size += bytes.size(); });
  out.write(outline.head(size));
  writer.write(write);
  out.write(outline.tail(size));
  return writer.summary();
}

}  // namespace rootward::perf
