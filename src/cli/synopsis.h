// What each command declares, as data: the source of the man pages and of the shells' completions.
#pragma once

#include <string>
#include <vector>

namespace rootward {

// The values that an argument may take. They follow from its name in the help: FILE, OUT, BEFORE and AFTER
// are files, DIR is a folder, PID a process, EVENT an event, and "a|b" lists the choices. A name that ends in
// ",..." is a list.
enum class ValueKind { text, choice, file, folder, process, user, event };

struct ValueSynopsis {
  std::string meta;  // Empty if there is no value.
  ValueKind kind = ValueKind::text;
  bool is_list = false;
  std::vector<std::string> choices{};
};

struct OptionSynopsis {
  std::vector<std::string> names;  // With their dashes.
  ValueSynopsis value;
  std::string help;
  std::string group;
};

struct Synopsis {
  enum class Launch { never, after_dashes, dashes_optional };

  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<OptionSynopsis> options{};
  ValueSynopsis operands{};  // The words that are not options.
  std::string operands_help{};
  bool takes_one_operand = false;
  Launch launch = Launch::never;
};

// By name.
std::vector<Synopsis> synopses();

// The examples of the program as a whole.
inline constexpr const char* kFirstExamples[] = {"rootward flame -- make -j8",
                                                 "rootward record -p 1234 --for 30s",
                                                 "rootward report perf.data", "rootward record --help"};

std::string join_words(const std::vector<std::string>& words, std::string_view separator);

}  // namespace rootward
