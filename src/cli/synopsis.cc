#include "cli/synopsis.h"

#include <algorithm>

#include "base/text.h"
#include "cli/command.h"

namespace rootward {
namespace {

std::vector<std::string> pieces_of(std::string_view text, char separator) {
  const std::vector<std::string_view> pieces = split(text, separator);
  return {pieces.begin(), pieces.end()};
}

ValueSynopsis value_named(const std::string& meta) {
  constexpr std::pair<std::string_view, ValueKind> kKinds[] = {
      {"FILE", ValueKind::file},  {"OUT", ValueKind::file},    {"BEFORE", ValueKind::file},
      {"DIR", ValueKind::folder}, {"PID", ValueKind::process}, {"EVENT", ValueKind::event}};
  ValueSynopsis value{.meta = meta, .is_list = meta.ends_with(",...")};
  for (const auto& [word, kind] : kKinds)
    if (meta.substr(0, meta.find_first_of(",.| ")) == word) value.kind = kind;
  if (value.kind == ValueKind::text && meta.find('|') != std::string::npos)
    return {meta, ValueKind::choice, false, pieces_of(meta, '|')};
  return value;
}

class SynopsisArguments final : public Arguments {
 public:
  explicit SynopsisArguments(Synopsis& synopsis) : synopsis_(synopsis) {
    add("-h,--help", "", "List the options");
  }

  void flag(const std::string& names, bool& /*target*/, const std::string& help) override {
    add(names, "", help);
  }

  void option(const std::string& names, const std::string& meta, Parse /*parse*/,
              const std::string& help) override {
    add(names, meta, help);
    if (names == "--user") synopsis_.options.back().value.kind = ValueKind::user;
  }

  void positionals(const std::string& meta, std::vector<std::string>& /*target*/, std::size_t most,
                   const std::string& help) override {
    synopsis_.operands = value_named(meta);
    synopsis_.operands_help = help;
    synopsis_.takes_one_operand = most == 1;
  }

  void launched_command(std::vector<std::string>& /*target*/, bool dashes_optional) override {
    synopsis_.launch = dashes_optional ? Synopsis::Launch::dashes_optional : Synopsis::Launch::after_dashes;
  }

  void group(const std::string& heading) override { group_ = heading; }

  void suggest(const std::vector<std::string>& values) override {
    ValueSynopsis& value = synopsis_.options.back().value;
    value.kind = ValueKind::choice;
    value.choices = values;
  }

 private:
  void add(const std::string& names, const std::string& meta, const std::string& help) {
    synopsis_.options.push_back({pieces_of(names, ','), value_named(meta), help, group_});
  }

  Synopsis& synopsis_;
  std::string group_ = "Options";
};

}  // namespace

std::vector<Synopsis> synopses() {
  std::vector<Synopsis> all;
  for (const CommandEntry& entry : command_entries()) {
    SynopsisArguments arguments(all.emplace_back(Synopsis{entry.name, entry.summary, entry.examples}));
    entry.make()->declare(arguments);
  }
  std::sort(all.begin(), all.end(), [](const Synopsis& a, const Synopsis& b) { return a.name < b.name; });
  return all;
}

std::string join_words(const std::vector<std::string>& words, std::string_view separator) {
  std::string joined;
  for (const std::string& word : words) joined.append(&word == words.data() ? "" : separator).append(word);
  return joined;
}

}  // namespace rootward
