#include "runtimes/v8/wasm_modules.h"

namespace rootward::v8 {
namespace {

constexpr u64 kNativeModuleWords = 72;
constexpr u64 kRecordSize = 72;
constexpr u32 kNoFunction = ~u32{0};

bool covers(u64 start, u64 size, u64 address) { return address - start < size; }

}  // namespace

std::vector<u64> WasmModules::words(u64 address, u64 count) {
  const std::string content = heap_.bytes(address, count * sizeof(u64));
  std::vector<u64> found;
  for (ByteReader reader(as_bytes(content)); !reader.at_end();) found.push_back(reader.read<u64>());
  return found;
}

Object WasmModules::field_of_type(Tagged object, u32 type) {
  constexpr u64 kMostFields = 48;
  for (u64 index = 1; index < kMostFields && is_object(object); ++index) {
    const Object field = heap_.object(heap_.field(object, index * sizeof(Tagged)));
    if (field.type == heap_.layout().types.map) break;  // The next object starts here.
    if (field.type == type) return field;
  }
  return {};
}

// A jump table belongs to no function and has no tables of its own, so in its record only zeros lie between
// its size and its function, -1.
bool WasmModules::read_jump_table(u64 address, Module& module) {
  const std::string record = heap_.bytes(address, kRecordSize);
  if (record.empty() || load<u64>(record.data()) != module.address) return false;
  for (u32 offset = 24; offset < record.size(); offset += sizeof(u32)) {
    const u32 value = load<u32>(&record[offset]);
    if (value == kNoFunction) {
      module.function_field = offset;
      return module.size_field != 0;
    }
    if (value != 0) module.size_field = offset;
  }
  return false;
}

// From the object for the module, the way leads through a Foreign, its finaliser's record and a shared_ptr.
WasmModules::Module* WasmModules::module_of(Tagged instance) {
  constexpr std::size_t kMostModules = 32;
  const Layout::Types& types = heap_.layout().types;
  // Since V8 12 a frame has the instance's trusted half, which points to the other.
  if (const Object other = field_of_type(instance, types.wasm_instance); other.type == types.wasm_instance)
    instance = other.self;
  const Object object = field_of_type(instance, types.wasm_module);
  const Object script = field_of_type(object.self, types.script);
  if (script.type != types.script) return nullptr;
  Module module{word(word(heap_.field(object.at(24), 8) + 24)), script.at(kScriptId)};
  for (Module& known : modules_)
    if (known.address == module.address && known.script_id == module.script_id) return &known;
  const std::vector<u64> fields = words(module.address, kNativeModuleWords);
  // The shared_ptr to the bytes comes just before the jump table. Other words may point to another module's.
  for (std::size_t at = 2; at < fields.size(); ++at) {
    if (!read_jump_table(fields[at], module)) continue;
    const std::vector<u64> bytes = words(fields[at - 2], 2);
    std::optional<WasmNames> names =
        bytes.empty() ? std::nullopt : WasmNames::read(heap_, bytes[0], bytes[1]);
    if (!names) continue;
    module.names = std::move(*names);
    module.url = heap_.text(script.at(kScriptName)).value_or("");
    if (modules_.size() == kMostModules) modules_.pop_back();
    return &modules_.emplace_front(std::move(module));
  }
  return nullptr;
}

WasmModules::Record WasmModules::read_record(const Module& module, u64 address) {
  const std::string record = heap_.bytes(address, kRecordSize);
  if (record.empty() || load<u64>(record.data()) != module.address) return {address};
  return {address, load<u64>(&record[8]), load<u32>(&record[module.size_field]),
          load<u32>(&record[module.function_field])};
}

// A node of a std::map has its colour, its parent, its two children, its key and its value.
WasmModules::Record WasmModules::search_tree(const Module& module, u64 root, u64 address) {
  constexpr int kDeepestTree = 48;
  u64 record = 0;
  std::vector<u64> node = words(root, 6);
  for (int depth = 0; depth < kDeepestTree && !node.empty(); ++depth) {
    if (node[4] <= address) record = node[5];
    node = words(node[node[4] <= address ? 3 : 2], 6);
  }
  return read_record(module, record);
}

WasmModules::Record WasmModules::search_list(Module& module, u64 begin, u64 end, u64 address) {
  const std::vector<u64> list = words(begin, (end - begin) / sizeof(u64));
  if (!heap_.budget().work(list.size() / 256)) return {};
  module.unsorted.resize(list.size());
  for (std::size_t index = 0; index < list.size(); ++index) {
    Record& record = module.unsorted[index];
    if (record.address == list[index] && !covers(record.start, record.size, address)) continue;
    const Record fresh = read_record(module, list[index]);
    if (!heap_.budget().work(0)) break;
    record = fresh;
    if (covers(record.start, record.size, address)) return record;
  }
  return {};
}

// A module has its code in a std::map, and the newest in the std::vector that follows. A map's words are its
// colour, its root, its first and last nodes and its size. The root points back to it, or else the first
// does.
std::optional<Code> WasmModules::find(u64 address, Tagged instance) {
  Module* const found = module_of(instance);
  if (found == nullptr) return std::nullopt;
  Module& module = *found;
  const std::vector<u64> fields = words(module.address, kNativeModuleWords);
  for (std::size_t at = 0; at + 6 < fields.size(); ++at) {
    const u64 root = fields[at + 1];
    if ((root == 0 ? fields[at + 2] : word(root + 8)) != module.address + at * sizeof(u64)) continue;
    Record record = search_tree(module, root, address);
    if (!covers(record.start, record.size, address) && word(word(fields[at + 5])) == module.address)
      record = search_list(module, fields[at + 5], fields[at + 6], address);
    if (!covers(record.start, record.size, address)) continue;
    if (record.function == kNoFunction || module.names.is_import(record.function))
      return Code{Code::stub, record.start, record.size};
    return Code{.kind = Code::webassembly,
                .start = record.start,
                .size = record.size,
                .label = module.names.name_of(record.function),
                .url = module.url};
  }
  return std::nullopt;
}

u64 WasmModules::bytes_kept() const {
  u64 sum = 0;
  for (const Module& module : modules_) sum += module.names.bytes() + module.unsorted.size() * sizeof(Record);
  return sum;
}

}  // namespace rootward::v8
