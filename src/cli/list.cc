// rootward list: the events that can be sampled or traced.
#include <fmt/core.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/console.h"
#include "collectors/trace/catalog.h"
#include "os/output_file.h"

namespace rootward {
namespace {

class ListCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("GLOB", globs_, 1,
                          "Which names; probes are listed only if it starts with their kind");
  }

  Result<int> run() override {
    RW_ASSIGN(const trace::Listing listing, trace::list_events(globs_.empty() ? "*" : globs_.front()));
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    // A program that reads the list gets the names alone.
    const bool with_kinds = out.is_terminal();
    for (const auto& [name, kind] : listing.entries)
      out.write(with_kinds ? fmt::format("{:<48} {}\n", printable(name), kind) : printable(name) + "\n");
    RW_TRY(out.commit());
    for (const std::string& note : listing.notes) print_message("note: " + note);
    return listing.entries.empty() ? 1 : 0;
  }

 private:
  std::vector<std::string> globs_;
};

const Registration<ListCommand> kListRegistration("list", "List the events that can be sampled or traced",
                                                  {"rootward list open", "rootward list 'sched:*'",
                                                   "rootward list 'uprobe:libc:*alloc'",
                                                   "rootward list 'usdt:python3:*'",
                                                   "rootward list 'kprobe:vfs_*'"});

}  // namespace
}  // namespace rootward
