#include "collectors/trace/trace_collector.h"

#include <algorithm>

#include "collectors/trace/tracer.h"

namespace rootward::trace {

Collector::Stacks TraceCollector::stacks() const {
  const bool has_any = std::any_of(options_.events.begin(), options_.events.end(),
                                   [](const TracedEvent& event) { return event.with_stack == true; });
  return has_any ? Stacks::copied_by_bpf : Stacks::none;
}

Result<> TraceCollector::attach(CollectorContext& run) {
  Result<std::unique_ptr<BpfCapture>> capture = load_tracer_program(options_, run.session, run.maps);
  if (!capture) return Error{"cannot trace: " + capture.error().message, capture.error().remedy};
  assembler_.emplace(run, options_, listener_);
  run.session.add(std::make_unique<Tracer>(options_, run.session, *assembler_, std::move(*capture)));
  run.session.queue().make_room_for_ring(options_.ring_bytes);
  run.profile.properties.try_emplace("capture", "bpf");
  return {};
}

bool TraceCollector::list_held(std::vector<Sample*>& held) {
  assembler_->add_open_calls(held);
  return true;
}

}  // namespace rootward::trace
