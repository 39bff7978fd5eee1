#include "output/info.h"

#include "cli/console.h"
#include "cli/reading.h"

namespace rootward {
namespace {

class InfoCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    declare_input(arguments, paths_);
    arguments.flag("--json", json_, "Write JSON");
    reader_.declare(arguments);
  }

  Result<int> run() override {
    Profile profile;
    Tally tally(profile);
    RW_TRY(reader_.read(input_path(paths_), profile, tally));
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    if (json_)
      write_info_json(profile, tally, out);
    else
      write_info_text(profile, tally, Terminal::of(out), out);
    RW_TRY(out.commit());
    print_notes(profile);
    return 0;
  }

 private:
  std::vector<std::string> paths_;
  bool json_ = false;
  ProfileReader reader_;
};

const Registration<InfoCommand> kInfoRegistration("info",
                                                  "Say what a profile holds, and how many stacks are whole",
                                                  {"rootward info", "rootward info perf.data --json"});

}  // namespace
}  // namespace rootward
