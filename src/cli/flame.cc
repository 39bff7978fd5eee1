// rootward flame: draws a profile, or records one and draws it.
#include "output/flame.h"

#include "base/text.h"
#include "cli/console.h"
#include "cli/reading.h"

namespace rootward {
namespace {

class FlameCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("FILE", files_, 1, "A recording or any other supported input (rootward.data)");
    arguments.text("-o,--output", "OUT", output_, "The page (flame.html), or a picture if it ends in .svg");
    arguments.text("--title", "TEXT", title_, "The heading (the recorded command)");
    arguments.choice("--weight", {"count", "value"}, weight_,
                     "Widths by samples, or by the event's own quantity");
    arguments.flag("--expand-recursion", expand_recursion_, "Draw every frame of a recursion");
    reader_.declare(arguments);
  }

  Result<int> run() override {
    FlameInput input(input_path(files_));
    RW_ASSIGN(OutputFile out, OutputFile::create(output_, {input.name}));
    RW_TRY(reader_.read(input.name, input.profile, input));
    print_summary(input.profile, input.quality());
    write_flame(input, options(), out);
    RW_TRY(out.commit());
    if (output_ != "-") print_message("wrote " + output_ + " (" + format_size(out.size()) + ")");
    return 0;
  }

 private:
  FlameOptions options() const {
    FlameOptions options{flame_format_for(output_), title_, {}, expand_recursion_};
    if (!weight_.empty()) options.by_value = weight_ == "value";
    return options;
  }

  std::vector<std::string> files_;
  std::string output_ = "flame.html";
  std::string title_;
  std::string weight_;
  bool expand_recursion_ = false;
  ProfileReader reader_;
};

const Registration<FlameCommand> kFlameRegistration(
    "flame", "Draw a flame graph of a profile, or record one and draw it",
    {"rootward flame -- g++ -O1 -c big.cc", "rootward flame -p 1234 --for 30s",
     "rootward flame perf.data -o flame.svg --title 'Start-up'"});

}  // namespace
}  // namespace rootward
