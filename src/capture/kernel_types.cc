#include "capture/kernel_types.h"

#include <bpf/btf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <optional>
#include <unordered_set>
#include <vector>

#include "base/byte_reader.h"
#include "base/hash_map.h"
#include "binary/elf_reader.h"
#include "os/file.h"

namespace rootward {
namespace {

// What follows a type's own three words: items that start with a name and then a type, or other bytes.
struct TypeShape {
  u32 items = 0;
  u32 item_size = 0;
  u32 other_size = 0;

  std::size_t size() const { return sizeof(btf_type) + std::size_t{items} * item_size + other_size; }
};

std::optional<TypeShape> shape_of(const btf_type& type) {
  const u32 count = btf_vlen(&type);
  switch (btf_kind(&type)) {
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION: return TypeShape{count, sizeof(btf_member)};
    case BTF_KIND_ENUM: return TypeShape{count, sizeof(struct btf_enum)};
    case BTF_KIND_ENUM64: return TypeShape{count, sizeof(struct btf_enum64)};
    case BTF_KIND_FUNC_PROTO: return TypeShape{count, sizeof(btf_param)};
    case BTF_KIND_DATASEC: return TypeShape{count, sizeof(btf_var_secinfo)};
    case BTF_KIND_ARRAY: return TypeShape{.other_size = sizeof(struct btf_array)};
    case BTF_KIND_INT:
    case BTF_KIND_VAR:
    case BTF_KIND_DECL_TAG: return TypeShape{.other_size = sizeof(u32)};
    default: return btf_kind(&type) <= BTF_KIND_ENUM64 ? std::optional(TypeShape{}) : std::nullopt;
  }
}

bool can_start_relocation(const btf_type& type) {
  return type.name_off != 0 && (btf_is_composite(&type) || btf_is_any_enum(&type) || btf_is_typedef(&type));
}

// "task_struct___signals" stands for "task_struct".
std::string_view without_flavour(std::string_view name) { return name.substr(0, name.find("___", 1)); }

class TypePicker {
 public:
  explicit TypePicker(Bytes kernel) : header_(load<btf_header>(kernel.data())) {
    ByteReader in(kernel);
    in.seek(u64{header_.hdr_len} + header_.type_off);
    types_ = in.take(header_.type_len);
    in.seek(u64{header_.hdr_len} + header_.str_off);
    strings_ = in.take(header_.str_len);
  }

  std::optional<std::string> pick(const std::unordered_set<std::string_view>& names) && {
    if (header_.magic != BTF_MAGIC || strings_.empty() || !index(names)) return std::nullopt;
    // Copying a type picks more.
    for (std::size_t done = 0; done < picked_.size();)
      if (!copy(picked_[done++])) return std::nullopt;
    const u32 type_size = new_types_.size();
    std::string out;
    append_raw(out, btf_header{BTF_MAGIC, BTF_VERSION, 0, sizeof(btf_header), 0, type_size, type_size,
                               static_cast<u32>(new_strings_.size())});
    return out + new_types_ + new_strings_;
  }

 private:
  bool index(const std::unordered_set<std::string_view>& names) {
    for (std::size_t offset = 0; offset < types_.size();) {
      if (types_.size() - offset < sizeof(btf_type)) return false;
      const auto type = load<btf_type>(types_.data() + offset);
      const std::optional<TypeShape> shape = shape_of(type);
      if (!shape || types_.size() - offset < shape->size()) return false;
      offsets_.push_back(offset);
      if (can_start_relocation(type) && names.contains(without_flavour(string_at(strings_, type.name_off))))
        new_id(offsets_.size());
      offset += shape->size();
    }
    return true;
  }

  u32 new_id(u32 id) {
    if (id == 0) return 0;
    const auto [known, is_new] = new_ids_.insert(id);
    if (is_new) {
      picked_.push_back(id);
      *known = picked_.size();
    }
    return *known;
  }

  u32 new_name(u32 offset) {
    if (offset == 0) return 0;
    const u32 start = new_strings_.size();
    new_strings_.append(string_at(strings_, offset)).push_back('\0');
    return start;
  }

  bool copy(u32 id) {
    if (id > offsets_.size()) return false;
    const u8* start = types_.data() + offsets_[id - 1];
    auto type = load<btf_type>(start);
    const TypeShape shape = shape_of(type).value_or(TypeShape{});
    std::vector<u32> rest((shape.size() - sizeof type) / sizeof(u32));
    for (std::size_t i = 0; i < rest.size(); ++i) rest[i] = load<u32>(start + sizeof type + i * sizeof(u32));

    type.name_off = new_name(type.name_off);
    if (btf_is_ptr(&type)) type.type = 0;
    if (btf_is_typedef(&type) || btf_is_mod(&type)) type.type = new_id(type.type);
    if (btf_is_array(&type)) rest = {new_id(rest[0]), new_id(rest[1]), rest[2]};
    // A function's type comes here only by a typedef, and nothing of it is needed.
    if (btf_is_func_proto(&type)) {
      type = {.info = BTF_KIND_FUNC_PROTO << 24};
      rest.clear();
    }
    for (std::size_t i = 0; shape.items != 0 && i < rest.size(); i += shape.item_size / sizeof(u32)) {
      rest[i] = new_name(rest[i]);
      if (btf_is_composite(&type)) rest[i + 1] = new_id(rest[i + 1]);
    }
    append_raw(new_types_, type);
    for (const u32 word : rest) append_raw(new_types_, word);
    return true;
  }

  btf_header header_;
  Bytes types_;
  Bytes strings_;
  std::vector<u32> offsets_;  // Of the type with each id, from 1.
  std::vector<u32> picked_;   // Old ids, in the order of the new ones.
  HashMap<u64, u32> new_ids_;
  std::string new_types_;
  std::string new_strings_ = std::string(1, '\0');
};

}  // namespace

std::string types_needed_by(const btf& program, Bytes kernel) {
  std::unordered_set<std::string_view> names;
  for (u32 id = 1; id < btf__type_cnt(&program); ++id)
    if (const btf_type& type = *btf__type_by_id(&program, id); can_start_relocation(type))
      names.insert(without_flavour(btf__name_by_offset(&program, type.name_off)));
  std::optional<std::string> picked;
  if (kernel.size() >= sizeof(btf_header)) picked = TypePicker(kernel).pick(names);
  return picked ? std::move(*picked) : std::string(as_text(kernel));
}

std::string running_kernel_types_needed_by(const btf& program) {
  constexpr const char* kPath = "/sys/kernel/btf/vmlinux";
  const Result<UniqueFd> file = open_for_reading(kPath);
  struct stat status {};
  if (!file || ::fstat(file->get(), &status) != 0) return {};
  // It can be mapped from Linux 6.16 on.
  void* mapped = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file->get(), 0);
  if (mapped == MAP_FAILED) {
    const Result<std::string> content = read_file(kPath);
    return content ? types_needed_by(program, as_bytes(*content)) : "";
  }
  std::string types = types_needed_by(program, Bytes(static_cast<const u8*>(mapped), status.st_size));
  ::munmap(mapped, status.st_size);
  return types;
}

}  // namespace rootward
