#include "runtimes/go/labels.h"

#include <algorithm>

#include "model/label_limit.h"
#include "model/labels.h"

namespace rootward::go {
namespace {

constexpr const char* kLabelNotRead = "[not read]";

struct StringHeader {
  u64 address = 0;
  u64 size = 0;
};

struct LabelBucket {
  std::array<u8, GO_BUCKET_SLOTS> hashes;  // Below 5 for a slot that is empty or has moved.
  std::array<StringHeader, GO_BUCKET_SLOTS> keys;
  std::array<StringHeader, GO_BUCKET_SLOTS> values;
  u64 overflow;
};
static_assert(sizeof(LabelBucket) == GO_BUCKET_SIZE);

class LabelReader {
 public:
  explicit LabelReader(const ReadMemory& read) : read_(read) {}

  // Both give whether they found all.
  bool read_list(u64 address) {
    StringHeader list;
    if (!get(address, list)) return false;
    std::array<StringHeader, 2> pair;
    for (u64 index = 0; index < std::min<u64>(list.size, GO_MOST_LABELS); ++index)
      if (!get(list.address + index * sizeof pair, pair) || !add(pair[0], pair[1])) return false;
    return list.size <= GO_MOST_LABELS;
  }

  bool read_map(u64 address) {
    u64 map = 0;
    std::array<u64, GO_MAP_SIZE / sizeof(u64)> words{};
    if (!get(address, map) || (map != 0 && !get(map, words))) return false;
    const u64 order = words[GO_MAP_ORDER / sizeof(u64)] >> 8 & 0xff;
    if (order > GO_LARGEST_MAP_ORDER) return false;
    // A map that is growing still has some of its entries in half as many old buckets.
    for (const auto& [field, count] :
         {std::pair(GO_MAP_BUCKETS, 1U << order), {GO_MAP_OLD, 1U << order >> 1}})
      for (u64 index = 0, first = words[field / sizeof(u64)]; first != 0 && index < count; ++index)
        if (const u64 overflow = read_bucket(first + index * GO_BUCKET_SIZE)) read_bucket(overflow);
    return count_ == words[0];
  }

  Labels labels;

 private:
  template <class T>
  bool get(u64 address, T& value) const {
    return read_(address, {reinterpret_cast<u8*>(&value), sizeof value});
  }

  u64 read_bucket(u64 address) {
    LabelBucket bucket{};
    if (!get(address, bucket)) return 0;
    for (std::size_t slot = 0; slot < GO_BUCKET_SLOTS; ++slot)
      if (bucket.hashes[slot] >= 5) add(bucket.keys[slot], bucket.values[slot]);
    return bucket.overflow;
  }

  std::optional<std::string> text(const StringHeader& header) const {
    std::string text(std::min<u64>(header.size, GO_LONGEST_LABEL), '\0');
    if (!text.empty() && !read_(header.address, {reinterpret_cast<u8*>(text.data()), text.size()}))
      return std::nullopt;
    return header.size > text.size() ? text + "..." : text;
  }

  bool add(const StringHeader& key_header, const StringHeader& value) {
    // The program's labels must not pass for those that every sample has.
    static constexpr std::string_view kOurs[] = {"comm", "pid", "tid", "stack", kHostLabel, kParkedLabel};
    const std::optional<std::string> key = text(key_header);
    if (!key) return false;
    const bool is_ours = std::ranges::find(kOurs, *key) != std::end(kOurs);
    labels[is_ours ? "go." + *key : *key] = text(value).value_or(kLabelNotRead);
    ++count_;
    return true;
  }

  const ReadMemory& read_;
  u64 count_ = 0;
};

}  // namespace

Labels read_labels(u64 address, const go_plan& plan, const ReadMemory& read) {
  if (address == 0) return {};
  LabelReader reader(read);
  if (!(plan.labels_are_a_map != 0 ? reader.read_map(address) : reader.read_list(address)))
    reader.labels["labels"] = kLabelNotRead;
  return std::move(reader.labels);
}

Labels read_copied_labels(u64 address, const go_plan& plan, const Memory& copied,
                          const MappedBinary& mapped) {
  return read_labels(address, plan, [&](u64 from, std::span<u8> into) {
    if (copied.copy(from, into)) return true;
    const Bytes constant = mapped.binary->elf()->bytes_at(from - mapped.bias);
    if (constant.size() >= into.size()) std::memcpy(into.data(), constant.data(), into.size());
    return constant.size() >= into.size();
  });
}

}  // namespace rootward::go
