#include "formats/perf/file_header.h"

#include <algorithm>

#include "base/byte_reader.h"
#include "base/text.h"

namespace rootward::perf {
namespace {

constexpr u64 kFullHeaderSize = 104;
constexpr u64 kHeaderSizeWithoutFeatures = 72;
constexpr u64 kLargestAttribute = 4096;

struct Section {
  u64 offset = 0;
  u64 size = 0;
};

Section read_section(ByteReader& in) { return {in.read<u64>(), in.read<u64>()}; }

// The bitmap is made of the writer's longs, whose size matters only if it is big-endian.
// Every file with features has the host's name, or, if it is old, just build ids.
std::vector<u32> features_in(Bytes bitmap, bool swapped) {
  const auto list = [&](std::size_t flip) {
    std::vector<u32> features;
    for (u32 bit = 0; bit < bitmap.size() * 8; ++bit)
      if ((bitmap[bit / 8 ^ flip] >> bit % 8 & 1) != 0) features.push_back(bit);
    return features;
  };
  if (!swapped || bitmap.empty()) return list(0);
  constexpr u8 kUsual = 1 << kHostNameFeature | 1 << kBuildIdFeature;
  return list((bitmap[7] & kUsual) == 0 && (bitmap[3] & kUsual) != 0 ? 3 : 7);
}

// Some sections are large and of no use here, such as whole binaries or BPF type information.
bool is_wanted(u32 feature) {
  return feature <= kSampleTimeFeature || feature == kDirectoryFeature ||
         feature == kCpuPmuCapabilitiesFeature || feature == kSimpleperfFilesFeature ||
         feature == kSimpleperfMetaFeature || feature == kSimpleperfFiles2Feature ||
         feature == kSimpleperfInitialMapsFeature || feature >= kHiperfSymbolsFeature;
}

// Sections may claim to overlap, so together they get no more than the file's size.
class SectionReader {
 public:
  SectionReader(int file, Expansion& expansion)
      : file_(file), file_size_(size_of_file(file)), expansion_(expansion) {}

  std::string read(Section section) {
    // What is read becomes maps of ids and symbols, which are several times its size.
    constexpr u64 kGrowth = 8;
    const u64 size =
        std::min(section.size, file_size_ - std::min(file_size_, std::max(section.offset, used_)));
    used_ += size;
    if (used_ > limits::kLargestPerfHeader)
      limits::refuse("its header", format_size(limits::kLargestPerfHeader),
                     "Convert it to text first, with perf script.");
    expansion_.keep(kGrowth * size);
    return read_at(file_, section.offset, size);
  }

 private:
  int file_;
  u64 file_size_;
  u64 used_ = 0;
  Expansion& expansion_;
};

void read_attributes(SectionReader& sections, Section table, u64 entry_size, FileInfo& info) {
  const std::string entries = sections.read(table);
  for (ByteReader in(as_bytes(entries), info.swapped); in.remaining() >= entry_size;) {
    Attribute attribute = parse_attribute(in.take(entry_size - sizeof(Section)), info.swapped);
    const std::string ids = sections.read(read_section(in));
    for (ByteReader id(as_bytes(ids), info.swapped); id.remaining() >= 8;)
      attribute.ids.push_back(id.read<u64>());
    info.add_attribute(std::move(attribute));
  }
}

void read_features(SectionReader& sections, u64 table_offset, const std::vector<u32>& features,
                   FileInfo& info, Damage& damage) {
  const std::string table = sections.read({table_offset, features.size() * sizeof(Section)});
  ByteReader in(as_bytes(table), info.swapped);
  for (const u32 feature : features) {
    Section section = read_section(in);
    if (!is_wanted(feature)) section.size = 0;
    std::string content = sections.read(section);
    damage.cut_off |= !in.ok() || content.size() < section.size;
    // Even an empty feature tells the dialect.
    info.add_feature(feature, std::move(content));
  }
}

}  // namespace

bool has_magic(Bytes start) {
  const std::string_view magic = as_text(start).substr(0, 8);
  return magic == "PERFILE2" || magic == "2ELIFREP" || magic == "PERFFILE";
}

// The first version's magic is the same in both byte orders, but the header's size is small.
bool is_swapped(Bytes start) { return load<u64>(start.data() + 8) >> 32 != 0; }

bool is_pipe_mode(Bytes start) {
  return ByteReader(start.subspan(8), is_swapped(start)).read<u64>() == kPipeHeaderSize;
}

Result<ByteSource> read_file_header(int file, const std::string& name, FileInfo& info, Damage& damage,
                                    Expansion& expansion) {
  const auto refusal = [&](const char* problem) {
    return Error{name + " is a perf.data file, but " + problem, "Copy or record it again."};
  };
  const std::string header = read_at(file, 0, kFullHeaderSize);
  if (header.size() < kHeaderSizeWithoutFeatures) return refusal("it ends inside its header");
  info.swapped = is_swapped(as_bytes(header));
  ByteReader in(as_bytes(header), info.swapped);
  in.skip(8);
  const u64 header_size = in.read<u64>();
  const u64 entry_size = in.read<u64>();
  const Section attributes = read_section(in);
  const Section data = read_section(in);
  read_section(in);  // Event types, which nothing has written since 2013.
  if (header_size < kHeaderSizeWithoutFeatures || entry_size < PERF_ATTR_SIZE_VER0 + sizeof(Section) ||
      entry_size > kLargestAttribute || data.offset < header_size)
    return refusal("its header is damaged");
  const Bytes bitmap = header_size >= kFullHeaderSize ? in.take(kFeatureCount / 8) : Bytes{};

  SectionReader sections(file, expansion);
  read_attributes(sections, attributes, entry_size, info);
  if (info.attributes().empty()) return refusal("the list of its events is missing");

  const u64 file_size = size_of_file(file);
  const u64 available = file_size - std::min(data.offset, file_size);
  damage.unfinished = data.size == 0 && available > 0;
  damage.cut_off = data.size > available;
  if (damage.unfinished || damage.cut_off) return ByteSource(file, data.offset, file_size);
  read_features(sections, data.offset + data.size, features_in(bitmap, info.swapped), info, damage);
  return ByteSource(file, data.offset, data.offset + data.size);
}

}  // namespace rootward::perf
