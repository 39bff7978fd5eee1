#include "resolve/process_runtimes.h"

namespace rootward {

const Capture ProcessRuntimes::kNoCapture{};

bool ProcessRuntimes::attach_new() {
  if (unexamined_.empty()) return false;
  const std::size_t before = attached_.size();
  for (const std::shared_ptr<CodeMapping>& mapping : std::exchange(unexamined_, {})) {
    const auto has_same_file = [&](const Attached& other) { return other.mapping->image == mapping->image; };
    // Asking for the bias stores it, which the walking threads of forked processes must not do at once.
    if (!mapping->bias() || std::ranges::any_of(attached_, has_same_file)) continue;
    for (const std::unique_ptr<RuntimeImage>& image : mapping->image->runtimes(known_)) {
      MappedBinary mapped{mapping->image->binary, *mapping->bias()};
      const bool is_readable = host_.memory().kind() != TargetMemory::Kind::none;
      const std::optional<rw_plan> plan = is_readable ? image->plan(mapped.bias) : std::nullopt;
      mapped.has_plan = plan && settings_.set_plan(*plan);
      if (std::unique_ptr<Runtime> runtime = image->attach(mapped, host_))
        attached_.push_back({mapping, std::move(runtime), plan ? plan->tag : 0});
    }
  }
  return attached_.size() != before;
}

void ProcessRuntimes::detach_all() {
  claims_.clear();
  for (Attached& each : std::exchange(attached_, {})) {
    each.runtime.reset();
    // One that only this list holds has been mapped over.
    if (each.mapping.use_count() > 1) unexamined_.push_back(std::move(each.mapping));
  }
}

Runtime* ProcessRuntimes::find_claimant(u64 address) const {
  for (const Attached& each : attached_)
    if (each.runtime->claims(address)) return each.runtime.get();
  return nullptr;
}

Runtime* ProcessRuntimes::claimant(u64 address) {
  if (attached_.empty()) return nullptr;
  if (Runtime** known = claims_.find(address)) return *known;
  return claims_[address] = find_claimant(address);
}

void ProcessRuntimes::begin_walk(const Capture& capture, u64 time, i32 tid) {
  if (attached_.empty() || &capture == &kNoCapture) return;
  Capture own = capture;
  for (Attached& each : attached_) {
    own.payload = payload_with_tag(capture.payload, each.tag, each.payload);
    each.runtime->begin(own, time, tid);
  }
}

bool ProcessRuntimes::begin_chain(u64 time, i32 tid) {
  bool may_differ = false;
  for (Attached& each : attached_) may_differ |= each.runtime->begin_chain(time, tid);
  return may_differ;
}

const UnreadRuntime* ProcessRuntimes::unread_at(u64 address, CodeOrigin origin) const {
  for (const Attached& each : attached_)
    if (const UnreadRuntime* unread = each.runtime->unread_at(address, origin)) return unread;
  return nullptr;
}

const Labels* ProcessRuntimes::sample_labels() const {
  for (const Attached& each : attached_)
    if (const Labels* labels = each.runtime->sample_labels(); labels != nullptr && !labels->empty())
      return labels;
  return nullptr;
}

void ProcessRuntimes::list_parked(const std::function<void(const ParkedTask&)>& visit) const {
  for (const Attached& each : attached_) each.runtime->list_parked(visit);
}

}  // namespace rootward
