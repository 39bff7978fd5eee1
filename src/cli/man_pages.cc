#include "cli/man_pages.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "cli/synopsis.h"
#include "os/output_file.h"

namespace rootward {
namespace {

constexpr std::string_view kManDescription = R"(.SH DESCRIPTION
Rootward is a profiler and tracer that records every call stack whole: at any depth, on binaries without
frame pointers, and through Java, Python, Node and Go.
A stack that it could not finish is always marked, with the reason.
.PP
Its commands also read perf.data, the text of perf script, folded stacks and pprof, each told by its content.
Results go to standard output; progress and summaries go to standard error.
.PP
Whole stacks of any size need root, or CAP_BPF with CAP_PERFMON.
.B rootward doctor
says what this machine and user can record, and what would help.
.SH OPTIONS
.TP
.BR \-h ", " \-\-help
List the commands. After a command, list its options.
.TP
.B \-\-version
Print the version.
.TP
.B \-\-licenses
Print the licence, and the notices of the libraries inside the program.
)";

constexpr std::string_view kManEnvironment = R"(.SH ENVIRONMENT
.TP
.B DEBUGINFOD_URLS
Servers that \-\-debuginfod asks for debug files that are not installed.
.TP
.B SSL_CERT_FILE
The certificate authorities to trust, in place of the machine's.
.TP
.B PERF_BUILDID_DIR
Where perf keeps its copies of binaries (~/.debug).
.TP
.B ROOTWARD_TRUST_INPUT
If 1, lifts the limits on how far a compressed input may expand.
.TP
.B TMPDIR
Where hardware traces and piped perf.data are spooled.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.I rootward.data
The recording that is written and read where no other is named.
)";

constexpr std::string_view kManLaunchedStatus =
    "A command that launched a program and recorded it passes on that program's status.\n";

// Text that troff shows as it is, so that an example can be copied.
std::string roff(std::string_view text) {
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\': out += "\\e"; break;
      case '-': out += "\\-"; break;
      case '\'': out += "\\(aq"; break;
      case '"': out += "\\(dq"; break;
      case '`': out += "\\(ga"; break;
      case '~': out += "\\(ti"; break;
      case '^': out += "\\(ha"; break;
      default: out += c;
    }
  }
  return out;
}

std::string roff_bold(std::string_view text) { return "\\fB" + roff(text) + "\\fR"; }
std::string roff_italic(std::string_view text) { return "\\fI" + roff(text) + "\\fR"; }

std::string man_title(const std::string& page, std::string summary, const std::string& version) {
  std::string capitals = page;
  for (char& c : capitals) c = static_cast<char>(std::toupper(c));
  summary.front() = static_cast<char>(std::tolower(summary.front()));
  // Options and paths must be neither hyphenated nor spread out.
  return fmt::format(
      ".TH {} 1 \"\" \"Rootward {}\" \"Rootward Manual\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n.SH SYNOPSIS\n",
      roff(capitals), version, roff(page), roff(summary));
}

std::string man_ending(const std::vector<std::string>& examples, bool launches, const std::string& see_also) {
  std::string out = ".SH EXIT STATUS\n0 on success, 1 for a failure, 2 for wrong usage.\n";
  if (launches) out += kManLaunchedStatus;
  out += ".SH EXAMPLES\n.EX\n";
  for (const std::string& example : examples) out += roff(example) + "\n";
  return out + ".EE\n.SH SEE ALSO\n" + see_also +
         ".PP\nThe manual, in\n.I share/doc/rootward\nunder the prefix that Rootward is installed in.\n";
}

std::string man_options(const Synopsis& command) {
  std::vector<std::string> groups;
  for (const OptionSynopsis& option : command.options)
    if (std::find(groups.begin(), groups.end(), option.group) == groups.end()) groups.push_back(option.group);
  std::string out = ".SH OPTIONS\n";
  if (!command.operands.meta.empty())
    out += ".TP\n" + roff_italic(command.operands.meta) + "\n" + roff(command.operands_help) + "\n";
  for (const std::string& group : groups) {
    if (group != groups.front()) out += ".SS " + roff(group) + "\n";
    for (const OptionSynopsis& option : command.options) {
      if (option.group != group) continue;
      std::vector<std::string> names(option.names.size());
      std::transform(option.names.begin(), option.names.end(), names.begin(), roff_bold);
      out += ".TP\n" + join_words(names, ", ");
      if (!option.value.meta.empty()) out += " " + roff_italic(option.value.meta);
      out += "\n" + roff(option.help) + "\n";
    }
  }
  return out;
}

std::string command_man_page(const Synopsis& command, const std::string& version) {
  const bool launches = command.launch != Synopsis::Launch::never;
  const std::string start = roff_bold("rootward " + command.name) + " [" + roff_italic("OPTIONS") + "]";
  std::string out = man_title("rootward-" + command.name, command.summary, version) + start;
  const std::string operands = roff_italic(command.operands.meta);
  if (!command.operands.meta.empty())
    out += command.takes_one_operand ? " [" + operands + "]" : " " + operands;
  if (launches) out += "\n.br\n" + start + " " + roff_bold("--") + " " + roff_italic("COMMAND...");
  out += "\n.SH DESCRIPTION\n" + roff(command.summary) + ".\n" + man_options(command);
  return out + man_ending(command.examples, launches, ".BR rootward (1)\n");
}

std::string program_man_page(const std::vector<Synopsis>& commands, const std::string& version) {
  std::string out = man_title("rootward", "Profile and trace with every call stack whole", version);
  out += roff_bold("rootward") + " " + roff_italic("COMMAND") + " [" + roff_italic("OPTIONS") + "]\n";
  out.append(kManDescription).append(".SH COMMANDS\n");
  for (const Synopsis& command : commands)
    out += ".TP\n.BR " + roff("rootward-" + command.name) + " (1)\n" + roff(command.summary) + "\n";
  return out.append(kManEnvironment) +
         man_ending({std::begin(kFirstExamples), std::end(kFirstExamples)}, true, ".BR perf (1)\n");
}

Result<> write_man_page(const std::string& path, const std::string& text) {
  RW_ASSIGN(OutputFile out, OutputFile::create(path));
  out.write(text);
  return out.commit();
}

}  // namespace

Result<> write_man_pages(const std::string& folder, const std::string& version) {
  const std::vector<Synopsis> commands = synopses();
  for (const Synopsis& command : commands)
    RW_TRY(write_man_page(folder + "/rootward-" + command.name + ".1", command_man_page(command, version)));
  return write_man_page(folder + "/rootward.1", program_man_page(commands, version));
}

}  // namespace rootward
