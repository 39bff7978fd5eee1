#include "resolve/origin_search.h"

#include <elf.h>

#include "process/files_at_hand.h"

namespace rootward {
namespace {

constexpr u64 kComparedPage = 4096;

// How many mappings away another segment of the same file may be.
constexpr std::size_t kFarthestSegment = 4;

const MapsLine* maps_line_at(std::span<const MapsLine> maps, u64 address) {
  const auto line = std::ranges::partition_point(
      maps, [&](const MapsLine& each) { return each.mapping.start + each.mapping.length <= address; });
  return line != maps.end() && line->mapping.start <= address ? &*line : nullptr;
}

// Memory is read after the sample. By then a library may have been loaded where a JIT's code was.
bool is_still_mapped(const MapsLine* line, const FileIdentity& file) {
  if (line == nullptr || !line->is_executable) return false;
  const std::string& path = line->mapping.file.path;
  return is_anonymous(file.path) ? is_anonymous(path) : path.starts_with(file.path);
}

bool has_no_name(const FileIdentity& file) {
  return is_anonymous(file.path) || file.path.starts_with("/memfd:");
}

// The whole pages of `expected` around `address` that the process has at `start`, as addresses.
std::pair<u64, u64> equal_pages(TargetMemory& memory, u64 start, Bytes expected, u64 address) {
  std::vector<u8> actual;
  const auto is_equal = [&](u64 from, u64 to) {
    actual.resize(to - from);
    return memory.read(from, actual) == actual.size() &&
           std::memcmp(actual.data(), expected.data() + (from - start), actual.size()) == 0;
  };
  const u64 end = start + expected.size();
  u64 low = std::max(start, address / kComparedPage * kComparedPage);
  u64 high = low;
  // Long steps are quicker, and short ones then find the edge.
  constexpr u64 kSteps[] = {64 * kComparedPage, kComparedPage};
  const auto grow = [&](u64 step) {
    const u64 next = std::min(end, high / kComparedPage * kComparedPage + step);
    if (next == high || !is_equal(high, next)) return false;
    high = next;
    return true;
  };
  if (!grow(kComparedPage)) return {};
  for (const u64 step : kSteps) {
    while (grow(step)) continue;
    while (low != start && is_equal(low - std::min(step, low - start), low))
      low -= std::min(step, low - start);
  }
  return {low, high};
}

}  // namespace

struct OriginSearch::Wanted {
  const MappedCode::Space::Range& range;
  const MapsLine& line;
  u64 address = 0;
  bool has_run = false;
  std::vector<std::shared_ptr<Image>> refuted{};  // Files that have other code at the address.
};

OriginSearch::OriginSearch(ImageStore& images, TargetMemory& memory, i32 pid, i32 tid)
    : images_(images), memory_(memory), pid_(pid), shown_by_(pid), maps_(read_maps()) {
  if (maps_.empty() && tid > 0) {
    shown_by_ = tid;
    maps_ = read_maps();
  }
  view_ = ProcessView::of(shown_by_);
}

std::vector<MapsLine> OriginSearch::read_maps() const { return read_process_maps(shown_by_); }

std::shared_ptr<CodeMapping> OriginSearch::find(const MappedCode::Space::Range& range, u64 address,
                                                CodeMapping* replaced, bool has_run) {
  const FileIdentity& file = range.content->event.file;
  const MapsLine* line = maps_line_at(maps_, address);
  if (!view_ || !is_still_mapped(line, file)) return nullptr;
  Wanted wanted{range, *line, address, has_run};
  std::shared_ptr<CodeMapping> found = by_place(wanted, replaced);
  if (const auto loaded = found ? std::nullopt : headers_before(wanted)) found = by_headers(wanted, *loaded);
  return found && is_still_mapped(maps_line_at(read_maps(), address), file) ? found : nullptr;
}

std::shared_ptr<CodeMapping> OriginSearch::verify(Wanted& wanted, const std::shared_ptr<Image>& image,
                                                  u64 bias) {
  const ElfFile* elf = image->binary->elf();
  if (elf == nullptr || image == wanted.range.content->image) return nullptr;
  const MappingEvent& line = wanted.line.mapping;
  const u64 first = std::max(wanted.range.start, line.start);
  const u64 last = std::min(wanted.range.end, line.start + line.length);
  for (const ElfFile::ProgramHeader& segment : elf->program_headers()) {
    if (segment.type != PT_LOAD || (segment.flags & PF_X) == 0) continue;
    const Bytes code = elf->bytes_at(segment.address);
    // The first bytes of the file are not as they are on disk.
    const u64 start = std::max(first, segment.address + bias + (segment.offset == 0 ? EI_NIDENT : 0));
    const u64 end = std::min(last, segment.address + bias + code.size());
    // Where nothing has run yet, any of the code will do.
    const u64 address = wanted.has_run ? wanted.address : start;
    if (address < start || address >= end) continue;
    const Bytes expected = code.subspan(start - bias - segment.address, end - start);
    const auto [low, high] = equal_pages(memory_, start, expected, address);
    if (low == high) {
      wanted.refuted.push_back(image);
      continue;
    }
    const u64 offset = elf->offset_of_address(low - bias).value_or(0);
    const MappingEvent event{0, pid_, low, high - low, offset, image->binary->identity()};
    return std::make_shared<CodeMapping>(CodeMapping{event, image, bias, wanted.range.content});
  }
  return nullptr;
}

std::shared_ptr<Image> OriginSearch::image_of(const MapsLine& line) {
  MappingEvent file = line.mapping;
  file.view = view_;
  file.opened = open_mapped_file(file);
  file.file_offset = 0;
  return file.opened ? images_.image_of(file) : nullptr;
}

std::shared_ptr<CodeMapping> OriginSearch::beside(Wanted& wanted, const MapsLine& neighbour) {
  const std::shared_ptr<Image> image = image_of(neighbour);
  if (!image || image->binary->elf() == nullptr) return nullptr;
  // Two segments may share the page of the file that the neighbour begins with.
  const MappingEvent& mapping = neighbour.mapping;
  for (const ElfFile::ProgramHeader& segment : image->binary->elf()->program_headers()) {
    if (segment.type != PT_LOAD || mapping.file_offset >= segment.offset + segment.file_size ||
        mapping.file_offset + mapping.length <= segment.offset)
      continue;
    const u64 bias = mapping.start - mapping.file_offset + segment.offset - segment.address;
    if (auto found = verify(wanted, image, bias)) return found;
  }
  return nullptr;
}

std::shared_ptr<CodeMapping> OriginSearch::by_place(Wanted& wanted, CodeMapping* replaced) {
  if (replaced != nullptr)
    if (auto found = verify(wanted, replaced->image, *replaced->bias())) return found;
  const std::size_t own = &wanted.line - maps_.data();
  for (std::size_t distance = 1; distance <= kFarthestSegment; ++distance)
    for (const std::size_t index : {own - distance, own + distance})
      if (index < maps_.size() && !has_no_name(maps_[index].mapping.file))
        if (auto found = beside(wanted, maps_[index])) return found;
  return nullptr;
}

std::optional<LoadedElf> OriginSearch::headers_before(const Wanted& wanted) {
  std::optional<LoadedElf> loaded;
  const auto has_headers = [&](u64 address) {
    loaded = LoadedElf::at(memory_, address);
    return loaded && (!wanted.has_run || loaded->has_code_at(wanted.address));
  };
  const std::size_t own = &wanted.line - maps_.data();
  for (std::size_t distance = 0; distance <= std::min(own, kFarthestSegment); ++distance) {
    const MappingEvent& mapping = maps_[own - distance].mapping;
    if (has_headers(mapping.start)) return loaded;
    // The kernel merges neighbouring mappings that are alike. Reading a page that was never used costs the
    // process nothing if the page is private.
    constexpr u64 kFarthestHeaders = 512 * kComparedPage;
    if (!wanted.has_run || distance > 1 || !mapping.file.path.empty()) continue;
    const u64 top =
        std::min(wanted.address, mapping.start + mapping.length - 1) / kComparedPage * kComparedPage;
    for (u64 page = top; page > mapping.start && top - page < kFarthestHeaders; page -= kComparedPage)
      if (has_headers(page)) return loaded;
  }
  return std::nullopt;
}

std::shared_ptr<CodeMapping> OriginSearch::by_headers(Wanted& wanted, const LoadedElf& loaded) {
  // Headers that are still mapped from another file say nothing of code that was put beside them.
  const FileIdentity& file = wanted.line.mapping.file;
  const MapsLine* holder = maps_line_at(maps_, loaded.address());
  if (holder == nullptr || (!has_no_name(holder->mapping.file) && holder->mapping.file.inode != file.inode &&
                            !holder->mapping.file.path.ends_with(" (deleted)")))
    return nullptr;

  const auto is_loaded = [&](const std::shared_ptr<Image>& image) {
    return image && image->binary->elf() != nullptr && loaded.resembles(*image->binary->elf());
  };
  std::shared_ptr<CodeMapping> found;
  bool is_program = true;
  for_each_file_at_hand(shown_by_, view_, maps_, [&](const MappingEvent& candidate) {
    std::shared_ptr<Image> image = images_.image_of(candidate);
    if (std::exchange(is_program, false) && !is_loaded(image)) image = images_.unpacked(*image, candidate);
    if (is_loaded(image) && !is_partial_copy(*image)) found = verify(wanted, image, loaded.bias());
    return found != nullptr;
  });
  if (found || !wanted.has_run || std::ranges::any_of(wanted.refuted, is_loaded)) return found;
  if (has_no_name(holder->mapping.file) ? !has_no_name(file) : holder->mapping.file.inode != file.inode)
    return nullptr;

  std::unique_ptr<ElfFile> rebuilt = loaded.rebuild(memory_);
  if (!rebuilt) return nullptr;
  MappingEvent source{.pid = pid_,
                      .file = {is_anonymous(file.path) ? std::string(rebuilt->soname()) : file.path}};
  if (source.file.path.empty()) source.file.path = "[ELF in memory]";
  source.view = view_;
  return verify(wanted, images_.image_of(std::move(rebuilt), source), loaded.bias());
}

}  // namespace rootward
