#include "output/chrome.h"

#include <algorithm>

#include "analysis/function_tree.h"
#include "output/call_order.h"
#include "output/json_writer.h"

namespace rootward {
namespace {

// What a sample lasts where neither its value nor its neighbours tell.
constexpr u64 kDefaultSampleSpan = 1'000'000;

// Above every real pid, for the tracks of threads that have no id of their own.
constexpr i64 kFirstMadeUpId = 1 << 23;

class ChromeWriter {
 public:
  ChromeWriter(const Profile& profile, OutputFile& out)
      : profile_(profile),
        json_(out),
        names_(profile.frames),
        tree_({.comms = false}),
        builder_(tree_, profile, &names_) {}

  void write(std::span<const Sample> samples) {
    origin_ = samples.empty() ? 0 : samples.front().time;
    bool timed = false;
    for (const Sample& sample : samples) {
      origin_ = std::min(origin_, sample.time);
      timed = timed || sample.time != 0;
    }
    json_.begin_object().field("displayTimeUnit", "ns").key("traceEvents").begin_array();
    for (auto& [thread, of_thread] : split_by_thread(profile_, samples)) {
      begin_track(profile_.threads[thread]);
      const Event& event = profile_.events[of_thread.front()->event];
      if (event.kind == EventKind::calls) {
        write_calls(of_thread, timed);
        continue;
      }
      std::stable_sort(of_thread.begin(), of_thread.end(),
                       [](const Sample* a, const Sample* b) { return a->time < b->time; });
      if (timed && event.kind == EventKind::traced)
        write_hits(event, of_thread);
      else
        write_samples(event, of_thread, timed);
    }
    json_.end_array().key("otherData").begin_object();
    json_.field("start_ns", std::to_string(origin_)).end_object().end_object();
  }

 private:
  void begin_track(const Thread& thread) {
    tid_ = thread.tid > 0 ? thread.tid : kFirstMadeUpId + made_up_ids_++;
    pid_ = thread.pid >= 0 ? thread.pid : tid_;
    if (thread.comm.empty()) return;
    const auto name = [&](std::string_view what) {
      begin_event("M", what).key("args").begin_object().field("name", thread.comm).end_object().end_object();
    };
    name("thread_name");
    if (pid_ == tid_) name("process_name");
  }

  JsonWriter& begin_event(std::string_view phase, std::string_view name) {
    return json_.begin_object().field("ph", phase).field("name", name).field("pid", pid_).field("tid", tid_);
  }

  static double microseconds(u64 nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

  void write_calls(std::vector<const Sample*>& calls, bool timed) {
    order_by_start(profile_.stacks, calls);
    const std::vector<u64> steps = timed ? std::vector<u64>() : steps_of(calls);
    for (std::size_t index = 0; index < calls.size(); ++index) {
      const Sample& call = *calls[index];
      if (call.stack == kEmptyStack) continue;
      const FunctionId function = profile_.frames.lines(profile_.stacks.frame(call.stack)).front().function;
      begin_event("X", names_.of(profile_.frames, function).unique_name);
      json_.field("ts", microseconds(timed ? call.time - origin_ : index * 1000));
      json_.field("dur", microseconds(timed ? call.duration : steps[index] * 1000));
      if ((call.flags & (Sample::start_unseen | Sample::end_unseen)) != 0 || is_truncated(call.end)) {
        json_.key("args").begin_object();
        if ((call.flags & Sample::start_unseen) != 0) json_.field("start_unseen", true);
        if ((call.flags & Sample::end_unseen) != 0) json_.field("end_unseen", true);
        if (is_truncated(call.end)) json_.field("truncated", describe(call.end).name);
        json_.end_object();
      }
      json_.end_object();
    }
  }

  // Without a clock, a call lasts one step for itself and one for each call beneath it.
  std::vector<u64> steps_of(std::span<const Sample* const> calls) const {
    const auto depth = [&](std::size_t index) { return profile_.stacks.depth(calls[index]->stack); };
    std::vector<u64> steps(calls.size());
    for (std::size_t index = calls.size(); index-- > 0;) {
      std::size_t next = index + 1;
      while (next < calls.size() && depth(next) > depth(index)) next += steps[next];
      steps[index] = next - index;
    }
    return steps;
  }

  void write_hits(const Event& event, std::span<const Sample* const> hits) {
    for (const Sample* hit : hits) {
      begin_event("i", event.name).field("s", "t").field("ts", microseconds(hit->time - origin_));
      json_.key("args").begin_object().key("stack").begin_array();
      for (NodeId node = builder_.place(*hit); node != kRootNode; node = tree_.parent(node))
        json_.value(tree_.label_of(node).name);
      json_.end_array().end_object().end_object();
    }
  }

  static u64 usual_interval(std::span<const Sample* const> samples) {
    std::vector<u64> intervals;
    for (std::size_t index = 1; index < samples.size(); ++index)
      if (const u64 interval = samples[index]->time - samples[index - 1]->time) intervals.push_back(interval);
    if (intervals.empty()) return kDefaultSampleSpan;
    const auto middle = intervals.begin() + static_cast<std::ptrdiff_t>(intervals.size() / 2);
    std::nth_element(intervals.begin(), middle, intervals.end());
    return *middle;
  }

  // A function's slice lasts for as long as the samples that follow each other closely have it.
  void write_samples(const Event& event, std::span<const Sample* const> samples, bool timed) {
    const auto interval = static_cast<double>(usual_interval(samples));
    u64 end = 0;
    for (const Sample* sample : samples) {
      const bool has_span = event.unit == Unit::nanoseconds && sample->value > 0;
      const u64 span = has_span ? static_cast<u64>(sample->value)
                                : static_cast<u64>(std::clamp(sample->count * interval, 0.0, 1e15));
      const u64 start = timed ? sample->time - origin_ : end;
      const u64 jitter = event.kind == EventKind::off_cpu ? 0 : span / 2;
      if (start > end + jitter) move_to(kRootNode, end);
      move_to(builder_.place(*sample), start);
      end = start + span;
    }
    move_to(kRootNode, end);
  }

  // Ends the slices that `target` does not share with the last stack, and begins its others.
  void move_to(NodeId target, u64 time) {
    entered_.clear();
    for (NodeId shared = target; shared != current_;) {
      if (tree_.depth(shared) > tree_.depth(current_)) {
        entered_.push_back(std::exchange(shared, tree_.parent(shared)));
        continue;
      }
      begin_event("E", tree_.label_of(current_).name).field("ts", microseconds(time)).end_object();
      current_ = tree_.parent(current_);
    }
    for (std::size_t index = entered_.size(); index-- > 0;)
      begin_event("B", tree_.label_of(entered_[index]).name).field("ts", microseconds(time)).end_object();
    current_ = target;
  }

  const Profile& profile_;
  JsonWriter json_;
  FunctionNames names_;
  FunctionTree tree_;
  TreeBuilder builder_;
  u64 origin_ = 0;
  i64 pid_ = 0;
  i64 tid_ = 0;
  i64 made_up_ids_ = 0;
  NodeId current_ = kRootNode;
  std::vector<NodeId> entered_;
};

}  // namespace

void write_chrome_trace(const Profile& profile, std::span<const Sample> samples, OutputFile& out) {
  ChromeWriter(profile, out).write(samples);
}

}  // namespace rootward
