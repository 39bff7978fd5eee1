#include "formats/function_files.h"

#include <algorithm>

#include "formats/stored_kinds.h"

namespace rootward {
namespace {

// Whether lines of this file may turn up inside a function of another: by #include, a macro or a generator.
bool may_be_included(std::string_view path) {
  constexpr std::string_view kEndings[] = {
      ".h",  ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".def", ".tbl", ".y",  ".yy", ".l",
      ".ll", ".re", ".rl",  ".s",   ".S",   ".rs",  ".pyx", ".pxd", ".pxi", ".xs",  ".md", ".pd", ".gperf"};
  const std::size_t dot = path.find_last_of("./");
  return dot == path.npos || path[dot] == '/' ||
         std::find(std::begin(kEndings), std::end(kEndings), path.substr(dot)) != std::end(kEndings);
}

}  // namespace

bool FunctionFiles::is_another_function(FrameKind kind, StringId first_file, StringId file) const {
  // The names of Go and Java have their package in them.
  if (file == first_file || file == 0 || first_file == 0 || kind == stored_kinds::kGo ||
      kind == stored_kinds::kJava)
    return false;
  return is_managed(kind) ||
         (!may_be_included(frames_.string(first_file)) && !may_be_included(frames_.string(file)));
}

FunctionId FunctionFiles::intern(Function function, StringId line_file, u64 start) {
  function.file = line_file;
  const auto [namesakes, is_first] =
      of_name_.insert({function.name, function.module, function.kind, 0, function.variant});
  if (is_first) namesakes->first = frames_.intern_function(function);
  const FunctionId first = namesakes->first;
  const auto by_file = [&] {
    return is_another_function(function.kind, frames_.function(first).file, line_file)
               ? frames_.intern_function(function)
               : first;
  };
  // A runtime uses an address again for other code.
  if (start == 0 || is_managed(function.kind)) return by_file();
  if (namesakes->first_start == 0) *namesakes = {first, by_file(), start};
  if (namesakes->first_start == start) return namesakes->at_first_start;
  const auto [id, is_new] = by_start_.insert({first, start});
  if (is_new) *id = by_file();
  return *id;
}

FrameId FunctionFiles::add_frame(const FrameDescription& description) {
  const ModuleId module =
      frames_.intern_module({frames_.intern_string(description.module_path),
                             frames_.intern_string(description.build_id), description.address_bias});
  lines_.clear();
  for (const FrameDescription::Line& line : description.lines) {
    const StringId file = frames_.intern_string(line.file);
    const u64 start = lines_.empty() ? description.address - description.offset : 0;
    lines_.push_back({intern({frames_.intern_string(line.function), module, description.kind}, file, start),
                      file, line.line});
  }
  return frames_.add_frame(description.address, description.offset, lines_);
}

}  // namespace rootward
