// The Firefox Profiler's processed format, which is tables of columns. The profiler upgrades old
// versions as it loads them; 60 is the first in which threads share their tables.
#include <algorithm>

#include "output/exports.h"
#include "output/exports/tracks.h"
#include "output/json_writer.h"
#include "output/kind_colours.h"

namespace rootward::exports {
namespace {

constexpr int kProcessedVersion = 60;
constexpr int kGeckoVersion = 32;
constexpr int kLibraryResource = 1;
constexpr double kNanosecondsPerMillisecond = 1e6;

// Label i + 1 is both function i and frame i, and node i + 1 is stack i.
class FirefoxWriter {
 public:
  FirefoxWriter(const Profile& profile, std::span<const Sample> samples, Weight weight, OutputFile& out)
      : tree_({.identity = TreeOptions::by_function}),
        tracks_(make_tracks(profile, samples, weight, tree_)),
        json_(out) {
    for (const KindColours& chosen : chosen_kind_colours()) kinds_.intern(chosen.name);
    for (LabelId id = 1; id < tree_.label_count(); ++id) kinds_.intern(name_of(tree_.label(id).kind));
    if (samples.empty()) return;
    start_ = samples.front().time;
    has_times_ = samples.back().time != 0;
    const Event& event = profile.events[samples.front().event];
    unit_ = weight == Weight::count ? Unit::count : event.unit;
    const Sample& typical = samples[samples.size() / 2];
    if (event.kind == EventKind::sampled && event.unit == Unit::nanoseconds && typical.value > 0 &&
        typical.count > 0)
      interval_ = static_cast<double>(typical.value) / typical.count / kNanosecondsPerMillisecond;
  }

  void write(const std::string& title) {
    json_.begin_object();
    write_meta(title);
    json_.key("threads").begin_array();
    for (const Track& track : tracks_) write_thread(track);
    json_.end_array().key("shared").begin_object();
    write_stacks_and_frames();
    write_functions();
    write_resources_and_sources();
    column("stringArray", strings_.size(), [&](u32 id) { json_.value(strings_[id]); });
    json_.end_object();
    column("libs", modules_.size() - 1, [&](u32 id) { write_library(modules_[id + 1]); });
    json_.end_object();
  }

 private:
  template <class WriteOne>
  void column(std::string_view name, std::size_t length, WriteOne write_one) {
    json_.key(name).begin_array();
    for (u32 i = 0; i < length; ++i) write_one(i);
    json_.end_array();
  }

  void null_columns(std::initializer_list<std::string_view> names, std::size_t length) {
    for (const std::string_view name : names) column(name, length, [&](u32) { json_.null(); });
  }

  void begin_table(std::string_view name, std::size_t length) {
    json_.key(name).begin_object().field("length", length);
  }

  // Ids count from 1 here, with 0 for none, and from 0 in the file.
  void write_index(u32 id) { id == 0 ? json_.null() : json_.value(id - 1); }

  void write_meta(const std::string& title) {
    json_.key("meta")
        .begin_object()
        .field("version", kGeckoVersion)
        .field("preprocessedProfileVersion", kProcessedVersion);
    json_.field("product", title).field("importedFrom", "Rootward").field("interval", interval_);
    json_.field("startTime", 0).field("processType", 0).field("stackwalk", 1).field("symbolicated", true);
    json_.field("symbolicationNotSupported", true).field("sourceCodeIsNotOnSearchfox", true);
    json_.field("usesOnlyOneStackType", true).field("keepProfileThreadOrder", true);
    null_columns({"markerSchema"}, 0);
    write_categories();
    json_.end_object();
  }

  // One for each kind of frame, and then one for truncation markers. The first grey one is the default.
  void write_categories() {
    const auto write_category = [&](std::string_view name, std::string_view colour) {
      json_.begin_object().field("name", name).field("color", colour);
      json_.key("subcategories").begin_array().value("Other").end_array().end_object();
    };
    json_.key("categories").begin_array();
    for (StringId id = 1; id < kinds_.size(); ++id) {
      const KindColours colours = colours_of_kind(kinds_[id]);
      write_category(colours.name == name_of(FrameKind::jit) ? "JIT" : colours.label, colours.firefox);
    }
    write_category("Truncated", "red");
    write_category("Other", "grey");
    json_.end_array();
  }

  void write_thread(const Track& track) {
    const Thread& thread = *track.thread;
    const i32 tid = std::max(thread.tid, 0);
    const i32 pid = thread.pid >= 0 ? thread.pid : tid;
    const std::string name = thread.comm.empty() ? "all" : thread.comm;
    // A thread has a track for each of its names, and the profiler wants their ids to differ.
    const u32 earlier = tracks_of_tid_[tid]++;
    json_.begin_object().field("name", name).field("pid", std::to_string(pid));
    json_.field("tid",
                earlier == 0 ? std::to_string(tid) : std::to_string(tid) + "." + std::to_string(earlier));
    json_.field("isMainThread", pid == tid && earlier == 0).field("processType", "default");
    if (pid == tid) json_.field("processName", name);
    json_.field("processStartupTime", 0).field("registerTime", 0);
    json_.key("processShutdownTime").null().key("unregisterTime").null();
    null_columns({"pausedRanges"}, 0);
    begin_table("markers", 0);
    null_columns({"data", "name", "startTime", "endTime", "phase", "category"}, 0);
    json_.end_object();
    write_samples(track.points);
    json_.end_object();
  }

  void write_samples(std::span<const Track::Point> points) {
    const bool is_time = unit_ == Unit::nanoseconds;
    begin_table("samples", points.size());
    json_.field("weightType", is_time ? "tracing-ms" : unit_ == Unit::bytes ? "bytes" : "samples");
    column("stack", points.size(), [&](u32 i) { write_index(points[i].node); });
    column("weight", points.size(),
           [&](u32 i) { json_.value(points[i].weight / (is_time ? kNanosecondsPerMillisecond : 1)); });
    column("time", points.size(), [&](u32 i) {
      json_.value(has_times_ ? static_cast<double>(points[i].time - start_) / kNanosecondsPerMillisecond
                             : i * interval_);
    });
    json_.end_object();
  }

  void write_stacks_and_frames() {
    const u32 stacks = tree_.size() - 1;
    begin_table("stackTable", stacks);
    column("frame", stacks, [&](u32 i) { write_index(tree_.label_id(i + 1)); });
    column("prefix", stacks, [&](u32 i) { write_index(tree_.parent(i + 1)); });
    json_.end_object();
    const u32 frames = tree_.label_count() - 1;
    begin_table("frameTable", frames);
    column("func", frames, [&](u32 i) { json_.value(i); });
    column("address", frames, [&](u32) { json_.value(-1); });
    column("category", frames, [&](u32 i) {
      const Label& label = tree_.label(i + 1);
      json_.value((label.role == Label::marker ? kinds_.size() : kinds_.intern(name_of(label.kind))) - 1);
    });
    for (const std::string_view name : {"subcategory", "inlineDepth", "innerWindowID"})
      column(name, frames, [&](u32) { json_.value(0); });
    null_columns({"nativeSymbol", "line", "column"}, frames);
    json_.end_object();
  }

  void write_functions() {
    const u32 functions = tree_.label_count() - 1;
    begin_table("funcTable", functions);
    column("name", functions, [&](u32 i) { json_.value(strings_.intern(tree_.label(i + 1).name)); });
    column("resource", functions,
           [&](u32 i) { json_.value(i64{modules_.intern(tree_.label(i + 1).module)} - 1); });
    column("source", functions, [&](u32 i) { write_index(files_.intern(tree_.label(i + 1).file)); });
    for (const std::string_view name : {"isJS", "relevantForJS"})
      column(name, functions, [&](u32) { json_.value(false); });
    null_columns({"lineNumber", "columnNumber"}, functions);
    json_.end_object();
  }

  void write_resources_and_sources() {
    const u32 modules = modules_.size() - 1;
    begin_table("resourceTable", modules);
    column("lib", modules, [&](u32 i) { json_.value(i); });
    column("name", modules, [&](u32 i) { json_.value(strings_.intern(base_name(modules_[i + 1]))); });
    column("type", modules, [&](u32) { json_.value(kLibraryResource); });
    null_columns({"host"}, modules);
    json_.end_object();
    begin_table("sources", files_.size() - 1);
    column("filename", files_.size() - 1, [&](u32 i) { json_.value(strings_.intern(files_[i + 1])); });
    null_columns({"uuid"}, files_.size() - 1);
    json_.end_object();
    begin_table("nativeSymbols", 0);
    null_columns({"libIndex", "address", "name", "functionSize"}, 0);
    json_.end_object();
  }

  void write_library(std::string_view path) {
    json_.begin_object()
        .field("name", base_name(path))
        .field("path", path)
        .field("debugName", base_name(path));
    json_.field("debugPath", path)
        .field("arch", "")
        .field("breakpadId", "")
        .key("codeId")
        .null()
        .end_object();
  }

  FunctionTree tree_;
  std::vector<Track> tracks_;
  JsonWriter json_;
  StringTable strings_;
  StringTable modules_;
  StringTable files_;
  StringTable kinds_;  // Kind i + 1 is category i.
  HashMap<u64, u32> tracks_of_tid_;
  u64 start_ = 0;
  bool has_times_ = false;
  Unit unit_ = Unit::count;
  double interval_ = 1;  // In milliseconds.
};

}  // namespace
}  // namespace rootward::exports

namespace rootward {

void write_firefox(const Profile& profile, std::span<const Sample> samples, Weight weight,
                   const std::string& title, OutputFile& out) {
  exports::FirefoxWriter(profile, samples, weight, out).write(title);
}

}  // namespace rootward
