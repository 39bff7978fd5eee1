#include <fmt/core.h>

#include <cstdlib>

#include "collectors/trace/constants.h"
#include "output/json_writer.h"
#include "sinks/print/hit_printers.h"

namespace rootward::trace {
namespace {

class JsonPrinter final : public HitPrinter {
 public:
  JsonPrinter(NamedSamples& names, OutputFile& out) : names_(names), profile_(names.profile()), json_(out) {}

  void on_hit(const Hit& hit) override {
    const Thread& thread = names_.thread_of(hit.sample);
    json_.begin_object().field("event", hit.event->name).field("time_ns", hit.end_time);
    json_.field("comm", thread.comm)
        .field("pid", thread.pid)
        .field("tid", thread.tid)
        .field("cpu", hit.sample.cpu);
    write_arguments(hit.fields());
    if (hit.event->is_call()) write_outcome(hit);
    if (!hit.event->factors.empty()) json_.field("value", hit.sample.value);
    if (hit.event->shows_stack) write_stack(names_.copy(hit.sample));
    json_.end_object();
  }

 private:
  void write_arguments(const std::vector<Field>& fields) {
    bool has_cut = false;
    json_.key("args").begin_object();
    for (const Field& field : fields) {
      json_.key(field.name);
      write_value(field);
      has_cut = has_cut || field.is_cut;
    }
    json_.end_object();
    if (!has_cut) return;
    json_.key("cut").begin_array();
    for (const Field& field : fields)
      if (field.is_cut) json_.value(field.name);
    json_.end_array();
  }

  void write_value(const Field& field) {
    if (field.type == Field::integer) return void(json_.value(static_cast<i64>(field.number)));
    if (field.type == Field::natural) return void(json_.value(field.number));
    if (field.type == Field::symbol || field.type == Field::text) return void(json_.value(field.content));
    json_.begin_array();
    for (const std::string& item : field.items) {
      if (field.type == Field::texts)
        json_.value(item);
      else if (item.starts_with('-'))
        json_.value(std::strtoll(item.c_str(), nullptr, 10));
      else
        json_.value(std::strtoull(item.c_str(), nullptr, 10));
    }
    json_.end_array();
  }

  void write_outcome(const Hit& hit) {
    json_.key("duration_ns");
    if (const std::optional<u64> duration = hit.duration())
      json_.value(*duration);
    else
      json_.null();
    json_.key("result");
    if (const std::optional<Field> result = hit.result_field())
      write_value(*result);
    else
      json_.null();
    if (hit.error() != 0 && hit.event->origin != Origin::uprobe)
      json_.field("error", errno_name(hit.error()));
  }

  void write_stack(const Sample& sample) {
    json_.key("stack").begin_array();
    for (StackId stack = sample.stack; stack != kEmptyStack; stack = profile_.stacks.parent(stack))
      write_frame(profile_.stacks.frame(stack));
    json_.end_array();
    if (is_truncated(sample.end)) json_.field("truncated", describe(sample.end).name);
  }

  void write_frame(FrameId id) {
    const FrameTable& frames = profile_.frames;
    const auto lines = frames.lines(id);
    for (std::size_t i = lines.size(); i-- > 0;) {
      const auto& [function, file, line] = lines[i];
      json_.begin_object().field("function", frames.function_name(function));
      json_.field("kind", name_of(frames.function(function).kind))
          .field("module", frames.module_path(function));
      json_.field("address", fmt::format("{:#x}", frames.frame(id).address))
          .field("offset", frames.frame(id).offset);
      if (line != 0) json_.field("file", frames.string(file)).field("line", line);
      if (i > 0) json_.field("inlined", true);
      json_.end_object();
    }
  }

  NamedSamples& names_;
  const Profile& profile_;
  JsonWriter json_;
};

}  // namespace

std::unique_ptr<HitPrinter> make_json_printer(NamedSamples& names, OutputFile& out) {
  return std::make_unique<JsonPrinter>(names, out);
}

}  // namespace rootward::trace
