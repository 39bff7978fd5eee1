#include "formats/perf/replay.h"

#include <gtest/gtest.h>
#include <zstd.h>

#include <algorithm>
#include <random>

#include "formats/perf/call_chain.h"
#include "formats/perf/encode.h"

namespace rootward::perf {
namespace {

using Chain = std::vector<u64>;

constexpr u64 kKernelMarker = PERF_CONTEXT_KERNEL;
constexpr u64 kUserMarker = PERF_CONTEXT_USER;

struct Seen {
  Sample sample;
  StackEnd end = StackEnd::root;
  Chain kernel;
  Chain user;
  std::optional<std::string> dump;
};

struct Replayed final : EventSink {
  explicit Replayed(std::string file) {
    InputStream input = InputStream::from_memory(std::move(file));
    auto reader = Reader::open(input);
    if (!reader) {
      refusal = reader.error().message;
      return;
    }
    EmbeddedSymbols symbols((*reader)->info());
    replay(**reader, {profile, *this, symbols});
  }

  void on_mapping(const MappingEvent& mapping) override { mappings.push_back(mapping); }
  void on_task(const TaskEvent& /*task*/) override {}
  void on_sample(const RawSample& raw) override {
    Seen& seen = samples.emplace_back(Seen{raw.sample, raw.chain_end,
                                           Chain(raw.kernel_chain.begin(), raw.kernel_chain.end()),
                                           Chain(raw.user_chain.begin(), raw.user_chain.end())});
    if (raw.capture != nullptr) seen.dump = as_text(raw.capture->segments[0].bytes);
  }

  Chain times() const {
    Chain all;
    for (const Seen& seen : samples) all.push_back(seen.sample.time);
    return all;
  }

  bool says(std::string_view words) const {
    return std::any_of(profile.notes.begin(), profile.notes.end(),
                       [&](const std::string& note) { return note.find(words) != note.npos; });
  }

  Profile profile;
  std::string refusal;
  std::vector<MappingEvent> mappings;
  std::vector<Seen> samples;
};

struct Recording {
  explicit Recording(u64 more_fields = PERF_SAMPLE_CALLCHAIN) {
    Attribute first{
        .type = PERF_TYPE_SOFTWARE,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | more_fields,
        .ids = {1}};
    first.set(Attribute::sample_id_all);
    outline.attributes = {first};
    outline.features[kArchFeature] = text_feature("x86_64");
    next.pid = next.tid = 10;
    next.id = 1;
  }

  Attribute& attribute() { return outline.attributes.front(); }

  void sample(u64 time, const Chain& chain = {kUserMarker, 0x1000}) {
    next.time = time;
    next.chain = chain;
    next.misc = !chain.empty() && chain[0] == kKernelMarker ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    append_sample(records, attribute(), next);
  }

  void kernel_record(u32 type, u64 time, const Chain& words) {
    const std::string_view body(reinterpret_cast<const char*>(words.data()), words.size() * 8);
    append_kernel_record(records, attribute(), type, 0, body, {.pid = 10, .tid = 10, .time = time, .id = 1});
  }

  // One zstd stream in pieces that ignore where records end.
  void compress(u32 type) {
    std::string packed(ZSTD_compressBound(records.size()), '\0');
    packed.resize(ZSTD_compress(packed.data(), packed.size(), records.data(), records.size(), 1));
    records.clear();
    for (std::size_t start = 0; start < packed.size(); start += 101) {
      const std::string piece = packed.substr(start, 101);
      std::string body;
      if (type == kCompressed2Record) append_raw(body, u64{piece.size()});
      body += piece;
      if (type == kCompressed2Record) {
        append_record(records, type, 0, body);
      } else {
        append_raw(records, RecordHeader{type, 0, static_cast<u16>(kRecordHeaderSize + body.size())});
        records += body;
      }
    }
  }

  std::string file() const { return outline.around(records); }
  std::string pipe() const { return outline.pipe_head() + records; }

  std::vector<std::string> in_every_form() const {
    std::vector<std::string> forms = {file(), pipe()};
    for (const u32 type : {kCompressedRecord, kCompressed2Record}) {
      Recording packed = *this;
      packed.compress(type);
      forms.push_back(type == kCompressedRecord ? packed.file() : packed.pipe());
    }
    return forms;
  }

  FileOutline outline;
  std::string records;
  SampleRecord next;
};

// Fills rings at random and drains them in turn, while they go on filling, as perf does.
Chain record_several_rings(Recording& recording, std::mt19937& random, int rounds, int burst,
                           bool marks_rounds) {
  Chain all;
  std::vector<Chain> rings(4);
  for (int round = 0; round <= rounds; ++round) {
    for (Chain& ring : rings) {
      for (int count = round < rounds ? burst / 2 + static_cast<int>(random() % burst) : 0; count > 0;
           --count) {
        all.push_back(all.size() + 1);
        rings[random() % rings.size()].push_back(all.back());
      }
      for (const u64 time : std::exchange(ring, {})) recording.sample(time);
    }
    if (marks_rounds) append_record(recording.records, kFinishedRoundRecord, 0, {});
  }
  return all;
}

TEST(PerfReplay, RingsComeOutInTimeOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 10; ++trial) {
    Recording recording;
    const Chain times = record_several_rings(recording, random, 8, 20, trial % 2 == 0);
    for (const std::string& form : recording.in_every_form()) EXPECT_EQ(Replayed(form).times(), times);
  }
}

TEST(PerfReplay, ARoundLargerThanTheBudgetIsStillSorted) {
  Recording recording(PERF_SAMPLE_RAW);
  const std::string ballast(8000, 'x');
  recording.next.raw = as_bytes(ballast);
  std::mt19937 random(2);
  const Chain times = record_several_rings(recording, random, 1, 600, false);
  ASSERT_GT(recording.records.size(), 10U << 20);
  EXPECT_EQ(Replayed(recording.file()).times(), times);
}

TEST(PerfReplay, APipeTooDisorderedToSortSaysSo) {
  Recording recording(PERF_SAMPLE_RAW);
  const std::string ballast(60000, 'x');
  recording.next.raw = as_bytes(ballast);
  for (u64 time = 1000; time > 0; --time) recording.sample(time);
  const Replayed replayed(recording.pipe());
  EXPECT_EQ(replayed.samples.size(), 1000U);
  EXPECT_TRUE(replayed.says("out of time order"));
}

Recording recording_of_dumps(const std::vector<std::string>& dumps, u64 abi = PERF_SAMPLE_REGS_ABI_64) {
  static const Chain registers = {0x7000, 0x1000};
  Recording recording(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
  recording.attribute().sample_regs_user = 3 << 7;
  recording.attribute().sample_stack_user = 8192;
  recording.next.user_registers = {abi, registers};
  for (std::size_t i = 0; i < dumps.size(); ++i) {
    recording.next.user_stack = as_bytes(dumps[i]);
    Chain kernel_half(1 + i * 100, 0xffffffff81000000);
    kernel_half[0] = kKernelMarker;
    recording.sample(i + 1, kernel_half);
  }
  return recording;
}

TEST(PerfReplay, OnlyTheFilledPartOfADumpIsPassedOn) {
  const std::vector<std::string> dumps = {"short", std::string(8192, 'f'), "", std::string(3000, 'p'),
                                          "last"};
  for (const std::string& form : recording_of_dumps(dumps).in_every_form()) {
    const Replayed replayed(form);
    ASSERT_EQ(replayed.samples.size(), dumps.size());
    for (std::size_t i = 0; i < dumps.size(); ++i) EXPECT_EQ(replayed.samples[i].dump, dumps[i]);
  }
}

TEST(PerfReplay, TheDumpOfA32BitProgramKeepsWhatTheKernelGave) {
  const Replayed replayed(recording_of_dumps({"", "stack"}, PERF_SAMPLE_REGS_ABI_32).file());
  const Seen& seen = replayed.samples.at(1);
  EXPECT_EQ(seen.end, StackEnd::unsupported);
  EXPECT_EQ(seen.kernel.size(), 100U);
  EXPECT_EQ(seen.user, Chain{0x1000});
  EXPECT_FALSE(seen.dump);
  EXPECT_EQ(replayed.profile.notes.size(), 1U);
}

std::vector<StackEnd> ends_of_chains(const std::vector<std::size_t>& depths, u16 limit) {
  Recording recording;
  recording.attribute().sample_max_stack = limit;
  for (const std::size_t depth : depths) {
    Chain chain(depth + 1, 0x1000);
    chain[0] = kUserMarker;
    recording.sample(1, chain);
  }
  std::vector<StackEnd> ends;
  for (const Seen& seen : Replayed(recording.file()).samples) ends.push_back(seen.end);
  return ends;
}

TEST(PerfReplay, AChainThatFilledTheLimitIsMarked) {
  constexpr StackEnd kFull = StackEnd::max_stack;
  constexpr StackEnd kShort = StackEnd::chain_end;
  EXPECT_EQ(ends_of_chains({19, 20}, 20), (std::vector{kShort, kFull}));
  EXPECT_EQ(ends_of_chains({127, 200}, 1000), (std::vector{kShort, kShort}));
  EXPECT_EQ(ends_of_chains({127, 126, 64, 301, 127, 1024}, 0),
            (std::vector{kFull, kShort, kShort, kShort, kShort, kFull}));
}

TEST(PerfReplay, ASampleWithoutAChainIsKernelOnlyJustInAKernelThread) {
  Recording recording(0);
  append_mapping(recording.records, recording.attribute(),
                 {.pid = 10, .start = 0x1000, .length = 0x1000, .file = {"/a"}});
  recording.next.ip = 0xffffffff81000000;
  recording.sample(1, {kKernelMarker});
  recording.next.pid = recording.next.tid = 2;
  recording.sample(2, {kKernelMarker});
  const Replayed replayed(recording.file());
  EXPECT_EQ(replayed.samples.at(0).end, StackEnd::no_call_graph);
  EXPECT_EQ(replayed.samples.at(1).end, StackEnd::kernel_only);
  EXPECT_EQ(replayed.samples.at(1).kernel, Chain{0xffffffff81000000});
}

TEST(PerfReplay, DeferredChainsCompleteTheSamplesWithTheirCookie) {
  Recording recording;
  recording.sample(1, {kKernelMarker, 0xa, kUserDeferredMarker, 76});
  recording.sample(2, {kKernelMarker, 0xb, kUserDeferredMarker, 77});
  recording.sample(3, {kKernelMarker, 0xc, kUserDeferredMarker, 77});
  recording.kernel_record(kDeferredChainRecord, 4, {77, 2, 0x1000, 0x2000});
  recording.sample(5, {kKernelMarker, 0xd, kUserDeferredMarker, 78});
  Chain longest(2 + 510, 0x1000);
  longest[0] = 78;
  longest[1] = 510;
  recording.kernel_record(kDeferredChainRecord, 6, longest);
  recording.sample(7, {kKernelMarker, 0xe, kUserDeferredMarker, 79});
  const Replayed replayed(recording.file());
  ASSERT_EQ(replayed.times(), (Chain{1, 2, 3, 5, 7}));
  EXPECT_EQ(replayed.samples[0].end, StackEnd::no_call_graph);
  EXPECT_EQ(replayed.samples[1].user, (Chain{0x1000, 0x2000}));
  EXPECT_EQ(replayed.samples[2].user, (Chain{0x1000, 0x2000}));
  EXPECT_EQ(replayed.samples[2].kernel, Chain{0xc});
  EXPECT_EQ(replayed.samples[3].end, StackEnd::max_stack);
  EXPECT_EQ(replayed.samples[4].end, StackEnd::no_call_graph);
}

TEST(PerfReplay, AGroupsMembersGetWhatTheyCountedSinceTheLastSample) {
  Recording recording(PERF_SAMPLE_READ);
  recording.attribute().read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
  Attribute member = recording.attribute();
  member.ids = {2};
  member.name = "member";
  recording.outline.attributes.push_back(member);
  for (const auto& [leader, other] : {std::pair<u64, u64>(100, 7), {250, 7}, {300, 9}}) {
    recording.next.counters = {{leader, 1}, {other, 2}};
    recording.sample(leader);
  }
  const Replayed replayed(recording.pipe());
  std::map<std::string, Chain> values;
  for (const Seen& seen : replayed.samples) {
    values[replayed.profile.events[seen.sample.event].name].push_back(seen.sample.value);
    EXPECT_EQ(seen.sample.flags, seen.sample.event == 0 ? 0 : Sample::synthesized);
  }
  EXPECT_EQ(values, (std::map<std::string, Chain>{{"cpu-clock", {100, 150, 50}}, {"member", {7, 2}}}));
}

TEST(PerfReplay, PerfsClosingTotalDoesNotDoubleTheLoss) {
  Recording recording;
  recording.kernel_record(PERF_RECORD_LOST, 1, {1, 30});
  recording.kernel_record(PERF_RECORD_LOST_SAMPLES, 2, {5});
  recording.kernel_record(PERF_RECORD_LOST_SAMPLES, 0, {32});
  EXPECT_EQ(Replayed(recording.file()).profile.lost, 37U);
}

TEST(PerfReplay, UnknownRecordsAndGarbageAreSkippedAndCounted) {
  Recording recording;
  recording.sample(1);
  append_record(recording.records, 4242, 0, "from the future");
  recording.sample(2);
  for (int i = 0; i < 100; ++i) append_raw(recording.records, u64{0x55d4'79ad'91a4});
  for (u64 time = 3; time <= 5; ++time) recording.sample(time);
  for (const std::string& form : {recording.file(), recording.pipe()}) {
    const Replayed replayed(form);
    EXPECT_EQ(replayed.times(), (Chain{1, 2, 3, 4, 5}));
    EXPECT_EQ(replayed.profile.counters,
              (std::map<std::string, u64>{{"damaged_bytes", 800}, {"unknown_records", 1}}));
  }
}

TEST(PerfReplay, AFileCutAnywhereYieldsItsWholeSamples) {
  const Recording recording = recording_of_dumps({"one", "two", "three"});
  const std::string file = recording.file();
  const std::size_t head = recording.outline.head(0).size();
  std::size_t found = 0;
  for (std::size_t size = 0; size < file.size(); size += size < head ? 7 : 211) {
    const Replayed replayed(file.substr(0, size));
    EXPECT_EQ(replayed.refusal.empty(), size >= head) << size;
    EXPECT_TRUE(size < head || replayed.says("truncated")) << size;
    EXPECT_GE(replayed.samples.size(), std::exchange(found, replayed.samples.size()));
  }
  EXPECT_EQ(found, 3U);
}

TEST(PerfReplay, AKilledPerfsFileIsRecovered) {
  Recording recording;
  recording.sample(1);
  recording.sample(2);
  const Replayed replayed(recording.outline.head(0) + recording.records);
  EXPECT_EQ(replayed.times(), (Chain{1, 2}));
  EXPECT_TRUE(replayed.says("unfinished"));
}

TEST(PerfReplay, APathWithTwoBuildIdsGetsNeither) {
  Recording recording;
  for (const auto& [path, byte] : {std::pair("/one", 'a'), {"/two", 'b'}, {"/two", 'c'}}) {
    append_record(recording.outline.features[kBuildIdFeature], 0, PERF_RECORD_MISC_USER,
                  std::string(4, '\xff').append(16, byte).append(8, '\0').append(path));
    append_mapping(recording.records, recording.attribute(), {.pid = 10, .length = 1, .file = {path}});
  }
  const Replayed replayed(recording.file());
  EXPECT_EQ(replayed.mappings.at(0).file.build_id, "61616161616161616161616161616161");
  EXPECT_EQ(replayed.mappings.at(1).file.build_id, "");
}

TEST(PerfReplay, MutatedFilesAreReadOrRefused) {
  Recording recording = recording_of_dumps({"one", "two"});
  append_task(recording.records, recording.attribute(),
              {.kind = TaskEvent::exec, .pid = 10, .tid = 10, .comm = "a"});
  append_mapping(recording.records, recording.attribute(), {.pid = 10, .length = 1, .file = {"/a", "abcd"}});
  std::mt19937 random(3);
  for (const std::string& form : recording.in_every_form()) {
    std::vector<std::size_t> telling;  // Not the dumps' padding.
    for (std::size_t i = 0; i < form.size(); ++i)
      if (form.find_first_not_of('\0', i - std::min<std::size_t>(i, 7)) <= i) telling.push_back(i);
    for (int trial = 0; trial < 150; ++trial) {
      std::string mutated = form;
      for (int count = 0; count < 3; ++count)
        mutated[telling[random() % telling.size()]] = static_cast<char>(random());
      const Replayed replayed(mutated);
      EXPECT_TRUE(!replayed.refusal.empty() || !replayed.samples.empty() || !replayed.profile.notes.empty());
    }
  }
}

}  // namespace
}  // namespace rootward::perf
