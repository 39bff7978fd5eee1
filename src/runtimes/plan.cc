#include "runtimes/plan.h"

#include "base/byte_reader.h"

namespace rootward {

bool put_plan(rw_plans& plans, const rw_plan& plan) {
  for (rw_plan& slot : plans.slots) {
    if (slot.tag != 0 && slot.tag != plan.tag) continue;
    slot = plan;
    return true;
  }
  return false;
}

Bytes payload_with_tag(Bytes payload, u32 tag, std::vector<u8>& buffer) {
  Bytes found;
  buffer.clear();
  for (ByteReader reader(payload); reader.remaining() >= sizeof(rw_payload);) {
    const auto part_tag = reader.read<u32>();
    const Bytes part = reader.take(reader.read<u32>());
    if (part_tag != tag) continue;
    if (found.empty()) {
      found = part;
      continue;
    }
    if (buffer.empty()) buffer.assign(found.begin(), found.end());
    buffer.insert(buffer.end(), part.begin(), part.end());
    found = buffer;
  }
  return found;
}

}  // namespace rootward
