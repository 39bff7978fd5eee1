// How a subcommand declares its arguments and registers itself.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace rootward {

// A thin wrapper around CLI11, which takes too long to compile to be in every command's file.
// `names` is as in "-o,--output"; `meta` names the value in the help, as in "FILE".
class Arguments {
 public:
  using Parse = std::function<Result<>(const std::string&)>;

  virtual ~Arguments() = default;

  virtual void flag(const std::string& names, bool& target, const std::string& help) = 0;

  // Calls `parse` for each occurrence. Its error is reported as wrong usage.
  virtual void option(const std::string& names, const std::string& meta, Parse parse,
                      const std::string& help) = 0;

  // Words that are not options: at most `most` of them.
  virtual void positionals(const std::string& meta, std::vector<std::string>& target, std::size_t most,
                           const std::string& help) = 0;

  // The words after "--". If `dashes_optional`, the first word that is no option starts them too.
  virtual void launched_command(std::vector<std::string>& target, bool dashes_optional) = 0;

  // The heading in the help for the options declared next.
  virtual void group(const std::string& heading) = 0;

  // Each of the options declared next, if it is given, leaves its name in `given`; null ends that.
  // For a command that has a use for some options only in one of its forms.
  virtual void name_given_in(std::string* /*given*/) {}

  // Values for a shell to offer for the option declared last. Other completions follow from its `meta`; see
  // synopsis.h.
  virtual void suggest(const std::vector<std::string>& /*values*/) {}

  void text(const std::string& names, const std::string& meta, std::string& target, const std::string& help);
  void texts(const std::string& names, const std::string& meta, std::vector<std::string>& target,
             const std::string& help);
  void number(const std::string& names, const std::string& meta, std::optional<u64>& target,
              const std::string& help);
  void choice(const std::string& names, const std::vector<std::string>& choices, std::string& target,
              const std::string& help);
};

class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(Arguments& arguments) = 0;

  // The exit status.
  virtual Result<int> run() = 0;
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;  // Command lines that end the help.
  std::unique_ptr<Command> (*make)();
};

std::vector<CommandEntry>& command_entries();

// A constant of this type in a command's file adds the command to the program.
template <class ConcreteCommand>
struct Registration {
  Registration(std::string name, std::string summary, std::vector<std::string> examples) {
    command_entries().push_back(
        {std::move(name), std::move(summary), std::move(examples),
         []() -> std::unique_ptr<Command> { return std::make_unique<ConcreteCommand>(); }});
  }
};

}  // namespace rootward
