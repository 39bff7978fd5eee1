#include "cli/console.h"
#include "cli/reading.h"
#include "output/folded.h"

namespace rootward {
namespace {

class ExportCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("FILE", paths_, 1, "Any profile, or - for standard input (default: rootward.data)");
    arguments.choice("--format", {"folded"}, format_, "The format to write");
    arguments.text("-o,--output", "OUT", output_, "Where to write (default: standard output)");
    arguments.choice("--weight", {"count", "value"}, weight_, "Samples, or the event's own quantity");
    arguments.flag("--annotate", annotate_, "Mark kernel, JIT and inlined frames in folded stacks");
    reader_.declare(arguments);
  }

  Result<int> run() override {
    const std::string path = input_path(paths_);
    RW_ASSIGN(OutputFile out, OutputFile::create(output_, {path}));
    Profile profile;
    Tally tally(profile);
    RW_TRY(reader_.read(path, profile, tally));
    note_other_events(profile, tally);
    write_folded(profile, tally.of(tally.first_event()).samples,
                 weight_ == "value" ? Weight::value : Weight::count, annotate_, out);
    RW_TRY(out.commit());
    print_summary(profile, tally.quality());
    return 0;
  }

 private:
  std::vector<std::string> paths_;
  std::string format_;
  std::string output_ = "-";
  std::string weight_;
  bool annotate_ = false;
  ProfileReader reader_;
};

const Registration<ExportCommand> kExportRegistration("export", "Write a profile in another tool's format",
                                                      {"rootward export --format folded"});

}  // namespace
}  // namespace rootward
