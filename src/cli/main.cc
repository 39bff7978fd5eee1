// Parses the command line and runs one command. The only file that includes CLI11.
#include <fmt/core.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "cli/bundled.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/man_pages.h"
#include "cli/synopsis.h"
#include "os/memory_limit.h"

namespace rootward {
namespace {

std::string long_name(const std::string& names) { return names.substr(names.rfind(',') + 1); }

class Cli11Arguments final : public Arguments {
 public:
  explicit Cli11Arguments(const CommandEntry& entry) : app_(entry.summary, "rootward " + entry.name) {
    std::string footer = "Examples:";
    for (const std::string& example : entry.examples) footer += "\n  " + example;
    app_.footer(footer);
    app_.get_formatter()->column_width(32);
  }

  void flag(const std::string& names, bool& target, const std::string& help) override {
    const auto set = [&target, names, given = given_] {
      target = true;
      if (given != nullptr) *given = long_name(names);
    };
    app_.add_flag_callback(names, set, help)->group(group_);
  }

  void option(const std::string& names, const std::string& meta, Parse parse,
              const std::string& help) override {
    const auto parse_each = [this, names, parse, given = given_](const CLI::results_t& values) {
      if (given != nullptr) *given = long_name(names);
      for (const std::string& value : values)
        if (const Result<> parsed = parse(value); !parsed && !failure_)
          failure_ = usage_error(long_name(names) + ": " + parsed.error().message, parsed.error().remedy);
      return true;
    };
    app_.add_option(names, CLI::callback_t(parse_each), help)->option_text(meta)->take_all()->group(group_);
  }

  void positionals(const std::string& meta, std::vector<std::string>& target, std::size_t most,
                   const std::string& help) override {
    const auto keep = [&target](const CLI::results_t& values) {
      target = values;
      return true;
    };
    CLI::Option* added = app_.add_option(meta, CLI::callback_t(keep), help)->option_text(" ");
    if (most > 1)
      added->expected(1, static_cast<int>(std::min<std::size_t>(most, 1 << 20)))->allow_extra_args();
  }

  void launched_command(std::vector<std::string>& target, bool dashes_optional) override {
    launched_ = &target;
    app_.prefix_command(dashes_optional);
  }

  void group(const std::string& heading) override { group_ = heading; }
  void name_given_in(std::string* given) override { given_ = given; }

  // False if the user only asked for help.
  Result<bool> parse(std::vector<std::string> words) {
    const std::string see_help = "See '" + app_.get_name() + " --help'.";
    const auto dashes = launched_ != nullptr ? std::find(words.begin(), words.end(), "--") : words.end();
    std::vector<std::string> launched(dashes, words.end());
    words.erase(dashes, words.end());
    std::reverse(words.begin(), words.end());
    try {
      app_.parse(words);
    } catch (const CLI::CallForHelp&) {
      fmt::print("{}", app_.help());
      return false;
    } catch (const CLI::ParseError& error) {
      return usage_error(error.what(), see_help);
    }
    if (failure_)
      return usage_error(failure_->message, failure_->remedy.empty() ? see_help : failure_->remedy);
    if (launched_ == nullptr) return true;
    *launched_ = app_.remaining();
    if (!launched_->empty() && launched_->front().starts_with('-'))
      return usage_error("unknown option " + launched_->front(), see_help);
    // Dashes that follow the start of the launched command are its own.
    const int skipped = launched_->empty() && !launched.empty() ? 1 : 0;
    launched_->insert(launched_->end(), launched.begin() + skipped, launched.end());
    return true;
  }

 private:
  CLI::App app_;
  std::string group_ = "Options";
  std::vector<std::string>* launched_ = nullptr;
  std::string* given_ = nullptr;
  std::optional<Error> failure_;
};

void print_commands(std::FILE* stream) {
  fmt::print(stream, "Rootward: every call stack, whole.\nUsage: rootward COMMAND [OPTIONS]\n\nCommands:\n");
  for (const Synopsis& command : synopses())
    fmt::print(stream, "  {:<11} {}\n", command.name, command.summary);
  fmt::print(stream, "\nExamples:\n");
  for (const char* example : kFirstExamples) fmt::print(stream, "  {}\n", example);
}

Result<int> dispatch(std::vector<std::string> words) {
  if (words.empty()) {
    print_commands(stderr);
    return 2;
  }
  if (words.size() == 2 && words[0] == "help") words = {words[1], "--help"};
  const std::string name = words.front();
  if (name == "--help" || name == "-h" || name == "help") {
    print_commands(stdout);
    return 0;
  }
  if (name == "--version") {
    fmt::print("rootward {}\n", ROOTWARD_VERSION);
    return 0;
  }
  if (name == "--licenses") {
    fmt::print("{}", licence_notices());
    return 0;
  }
  // For the build, which installs them.
  if (name == "--write-man-pages" && words.size() == 2) {
    RW_TRY(write_man_pages(words[1], ROOTWARD_VERSION));
    return 0;
  }
  for (const CommandEntry& entry : command_entries()) {
    if (entry.name != name) continue;
    const std::unique_ptr<Command> command = entry.make();
    Cli11Arguments arguments(entry);
    command->declare(arguments);
    RW_ASSIGN(const bool should_run, arguments.parse({words.begin() + 1, words.end()}));
    if (!should_run) return 0;
    RW_TRY(allow_downloads_if_asked());
    return command->run();
  }
  return usage_error("unknown command '" + name + "'", "'rootward --help' lists the commands.");
}

// An exception that no frame catches, on any thread. A recording is readable up to its last chunk.
[[noreturn]] void end_on_exception() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    std::fputs("rootward: error: out of memory\n  Raise the memory limit, or work on a smaller profile.\n",
               stderr);
    ::_exit(1);
  } catch (const std::exception& exception) {
    print_error({exception.what()});
    ::_exit(1);
  } catch (...) {
  }
  std::abort();
}

}  // namespace
}  // namespace rootward

int main(int argc, char** argv) {
  using namespace rootward;
  std::set_terminate(end_on_exception);
  fit_allocator_to_memory_limit();
  try {
    const Result<int> status = dispatch({argv + 1, argv + argc});
    if (status) return *status;
    print_error(status.error());
    return status.error().is_usage ? 2 : 1;
  } catch (const std::bad_alloc&) {
    print_error({"out of memory", "Raise the memory limit, or work on a smaller profile."});
  } catch (const std::exception& exception) {
    print_error({exception.what()});
  }
  return 1;
}
