#include "output/flame/payload.h"

#include <algorithm>
#include <cmath>

namespace rootward::flame {
namespace {

// Times are in microseconds: finer ones are noise, which does not compress.
constexpr u64 kTickNanoseconds = 1000;

class Encoder {
 public:
  explicit Encoder(const Graph& graph) : graph_(graph) {}

  std::string encode() && {
    text(graph_.title);
    number(graph_.expand_recursion);
    list(graph_.styles.all(), [&](const Style& style) {
      texts(style.name, style.label);
      numbers(style.light, style.dark);
    });
    list(graph_.inputs, [&](const FlameInput* input) { facts(*input); });
    list(graph_.events, [&](const GraphEvent& shown) {
      text(shown.event.name);
      numbers(shown.event.kind, shown.event.unit, shown.by_value);
    });
    threads();
    names();
    nodes();
    list(graph_.tracks, [&](const Track& each) { track(each); });
    return std::move(out_);
  }

 private:
  void number(u64 value) { append_uleb(out_, value); }

  void text(std::string_view value) {
    number(value.size());
    out_ += value;
  }

  void numbers(auto... values) { (number(static_cast<u64>(values)), ...); }
  void texts(const auto&... values) { (text(values), ...); }

  void list(const auto& items, auto encode_item) {
    number(items.size());
    for (const auto& item : items) encode_item(item);
  }

  // A whole number is stored doubled, as its difference from the one before.
  // Any other is a 1 followed by its eight bytes.
  void weights(const Track& track, double FlameInput::Record::*field) {
    i64 last = 0;
    for (const Track::Entry& entry : track.entries) {
      const double weight = entry.record->*field * graph_.inputs[track.input]->scale;
      if (std::abs(weight) < 0x1p48 && weight == std::trunc(weight)) {
        const auto whole = static_cast<i64>(weight);
        number(2 * zigzag(whole - std::exchange(last, whole)));
      } else {
        number(1);
        append_raw(out_, weight);
      }
    }
  }

  void facts(const FlameInput& input) {
    const StackQuality& quality = input.quality();
    const u64 span = input.last_time() - input.first_time();
    texts(base_name(input.name), quality.shares());
    const StackCounts& counts = quality.headline();
    numbers(counts.samples(), counts.whole(), counts.joined(), counts.kernel_only(), counts.unverified(),
            quality.max_depth(), input.profile.lost, span == 0 ? 0 : span / kTickNanoseconds + 1,
            input.resolution() / kTickNanoseconds);
    list(quality.reasons(), [&](StackEnd end) {
      texts(truncation_marker(end), describe(end).cause, remedy_for(end, input.profile));
      number(counts.ended(end));
    });
    list(input.profile.properties, [&](const auto& property) { texts(property.first, property.second); });
    list(input.profile.notes, [&](const std::string& note) { text(note); });
  }

  void threads() {
    number(graph_.threads.size());
    for (ThreadId id = 0; id < graph_.threads.size(); ++id) {
      const Thread& thread = graph_.threads[id];
      numbers(zigzag(thread.pid), zigzag(thread.tid));
      texts(thread.comm, thread.host);
    }
  }

  void names() {
    number(graph_.strings.size());
    for (StringId id = 0; id < graph_.strings.size(); ++id) text(graph_.strings[id]);
    list(graph_.subjects, [&](const Subject& each) { numbers(each.name, each.module, each.style); });
    list(graph_.locations,
         [&](const Location& each) { numbers(each.subject * 2 + each.inlined, each.file, each.line); });
  }

  void nodes() {
    const StackTable& nodes = graph_.nodes;
    number(nodes.size());
    for (StackId node = 0; node < nodes.size(); ++node) number(node - nodes.parent(node));
    for (StackId node = 0; node < nodes.size(); ++node) number(nodes.frame(node));
  }

  void track(const Track& track) {
    numbers(track.input, track.event, track.thread, track.entries.size());
    const u64 origin = graph_.inputs[track.input]->first_time();
    u64 last = 0;
    for (const Track::Entry& entry : track.entries) {
      const u64 tick =
          graph_.is_diff() ? 0 : (std::max(entry.record->time, origin) - origin) / kTickNanoseconds;
      number(tick - std::exchange(last, tick));
    }
    for (const Track::Entry& entry : track.entries) number(entry.record->duration / kTickNanoseconds);
    for (const Track::Entry& entry : track.entries) number(entry.node);
    for (const Track::Entry& entry : track.entries) number(stack_class(*entry.record));
    weights(track, &FlameInput::Record::count);
    weights(track, &FlameInput::Record::value);
  }

  // Whole, joined, truncated, none of them, or not sampled.
  static u64 stack_class(const FlameInput::Record& record) {
    if (record.end == StackEnd::root) return (record.flags & Sample::joined) != 0 ? 1 : 0;
    if (record.end == StackEnd::not_sampled) return 4;
    return is_truncated(record.end) ? 2 : 3;
  }

  const Graph& graph_;
  std::string out_;
};

}  // namespace

std::string encode_payload(const Graph& graph) { return Encoder(graph).encode(); }

}  // namespace rootward::flame
