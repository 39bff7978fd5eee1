#include "model/frame_table.h"

namespace rootward {

FrameTable::FrameTable() { intern_module({}); }

ModuleId FrameTable::intern_module(const Module& module) {
  const auto [id, is_new] = module_index_.insert(pair_key(module.path, module.build_id));
  if (is_new) {
    *id = module_count();
    modules_.push_back(module);
  }
  return *id;
}

FunctionId FrameTable::intern_function(const Function& function) {
  const auto [id, is_new] = function_index_.insert(function);
  if (is_new) {
    *id = function_count();
    functions_.push_back(function);
  }
  return *id;
}

FrameId FrameTable::add_frame(u64 address, u32 offset, std::span<const SourceLine> outermost_first) {
  frames_.push_back(
      {address, offset, static_cast<u32>(lines_.size()), static_cast<u32>(outermost_first.size())});
  for (const SourceLine& line : outermost_first) lines_.push_back(line);
  return frame_count() - 1;
}

FrameId FrameTable::add_frame(const FrameDescription& description) {
  // Frames come in runs from one module, whose strings are quicker compared than hashed.
  ModuleId module = lines_.empty() ? 0 : functions_[lines_.back().function].module;
  if (string(modules_[module].path) != description.module_path ||
      string(modules_[module].build_id) != description.build_id)
    module = intern_module({intern_string(description.module_path), intern_string(description.build_id),
                            description.address_bias});
  const auto first_line = static_cast<u32>(lines_.size());
  const bool is_script =
      description.lines.size() > 1 && !description.module_path.empty() &&
      description.module_path == description.lines[0].defined_in.value_or(description.lines[0].file);
  for (const FrameDescription::Line& line : description.lines) {
    const StringId name = intern_string(line.function);
    const StringId file = intern_string(line.file);
    const StringId defined_in = line.defined_in ? intern_string(*line.defined_in) : file;
    // Where a module is a script, a function that was inlined from another script keeps its own.
    const bool is_foreign = is_script && defined_in != modules_[module].path;
    const ModuleId own_module = is_foreign ? intern_module({defined_in}) : module;
    const FunctionId function =
        intern_function({name, own_module, description.kind, defined_in, intern_string(line.variant)});
    lines_.push_back({function, file, line.line});
  }
  if (description.lines.empty())
    lines_.push_back({intern_function({intern_string("[unknown]"), module, description.kind})});
  frames_.push_back(
      {description.address, description.offset, first_line, static_cast<u32>(lines_.size()) - first_line});
  return frame_count() - 1;
}

}  // namespace rootward
