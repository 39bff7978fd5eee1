// rootward completion: a shell's completion script, made from what the commands declare.
// Each script is a fixed part, from packaging/completions, around a table.
#include <fmt/core.h>

#include "cli/command.h"
#include "cli/synopsis.h"
#include "os/output_file.h"

namespace rootward {

std::string_view bash_completion();
std::string_view zsh_completion();
std::string_view fish_completion();

namespace {

std::string backslashed(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) out.append(special.find(c) != std::string_view::npos ? 1 : 0, '\\').push_back(c);
  return out;
}

// One word for bash and zsh.
std::string sh_word(std::string_view text) {
  std::string out = "'";
  for (const char c : text) out += c == '\'' ? "'\\''" : std::string(1, c);
  return out + "'";
}

std::string fish_word(std::string_view text) { return "'" + backslashed(text, "\\'") + "'"; }

// "one|list KIND [CHOICE...]": the arguments of each script's function for values.
std::string value_words(const ValueSynopsis& value) {
  constexpr const char* kNames[] = {"text", "choice", "file", "folder", "process", "user", "event"};
  std::vector<std::string> words = {value.is_list ? "list" : "one", kNames[static_cast<int>(value.kind)]};
  words.insert(words.end(), value.choices.begin(), value.choices.end());
  return join_words(words, " ");
}

std::string bash_table(const std::vector<Synopsis>& commands) {
  std::vector<std::string> names;
  std::string out;
  for (const Synopsis& command : commands) {
    names.push_back(command.name);
    std::vector<std::string> options;
    std::string values;
    for (const OptionSynopsis& option : command.options) {
      for (const std::string& name : option.names) {
        options.push_back(name);
        if (!option.value.meta.empty())
          values += fmt::format("\n        [{}]={}", name, sh_word(value_words(option.value)));
      }
    }
    constexpr const char* kLaunches[] = {"never", "after_dashes", "dashes_optional"};
    out += fmt::format(
        "    {})\n      options={}\n      operands={}\n      launch={}\n      values=({})\n      ;;\n",
        command.name, sh_word(join_words(options, " ")), sh_word(value_words(command.operands)),
        kLaunches[static_cast<int>(command.launch)], values);
  }
  return out + fmt::format("    '') commands={} ;;\n", sh_word(join_words(names, " ")));
}

// The ":MESSAGE:ACTION" of a specification for zsh's _arguments.
std::string zsh_value(const ValueSynopsis& value) {
  return ":" + backslashed(value.meta, ":") + ":{_rootward_values " + value_words(value) + "}";
}

std::string zsh_table(const std::vector<Synopsis>& commands) {
  std::string names;
  std::string out;
  for (const Synopsis& command : commands) {
    names += "\n        " + sh_word(command.name + ":" + command.summary);
    out += fmt::format("    {})\n      specs=(", command.name);
    for (const OptionSynopsis& option : command.options) {
      const bool has_value = !option.value.meta.empty();
      for (const std::string& name : option.names) {
        const char* joint = !has_value ? "" : name.starts_with("--") ? "=" : "+";
        out += "\n        " + sh_word(fmt::format("{}{}{}[{}]{}", has_value ? "*" : "", name, joint,
                                                  backslashed(option.help, "[]\\"),
                                                  has_value ? zsh_value(option.value) : ""));
      }
    }
    if (!command.operands.meta.empty()) out += "\n        " + sh_word("*" + zsh_value(command.operands));
    if (command.launch == Synopsis::Launch::dashes_optional) out += "\n        '(-)*::command: _normal'";
    out += fmt::format(")\n      launches={}\n      ;;\n", command.launch != Synopsis::Launch::never);
  }
  return out + fmt::format("    '')\n      subcommands=({})\n      ;;\n", names);
}

std::string fish_value(const ValueSynopsis& value) {
  return value.kind == ValueKind::file ? " -F" : " -f -a '(__rootward_values " + value_words(value) + ")'";
}

std::string fish_table(const std::vector<Synopsis>& commands) {
  std::string out;
  for (const Synopsis& command : commands) {
    out += fmt::format("\ncomplete -c rootward -n __rootward_needs_command -a {} -d {}\n", command.name,
                       fish_word(command.summary));
    std::string condition = "__rootward_in " + command.name;
    if (command.launch != Synopsis::Launch::never) {
      // To find where the launched command starts, the script must know which options take a value.
      std::string launched = "__rootward_launched " + command.name;
      if (command.launch == Synopsis::Launch::dashes_optional)
        for (const OptionSynopsis& option : command.options)
          if (!option.value.meta.empty()) launched += " " + join_words(option.names, " ");
      out += fmt::format("function __rootward_launched_by_{}\n    {}\nend\n", command.name, launched);
      out += fmt::format(
          "complete -c rootward -n '{0}; and __rootward_launched_by_{1} >/dev/null' "
          "-a '(complete -C (__rootward_launched_by_{1}))'\n",
          condition, command.name);
      condition += fmt::format("; and not __rootward_launched_by_{} >/dev/null", command.name);
    }
    const std::string start = "complete -c rootward -n '" + condition + "'";
    if (!command.operands.meta.empty()) out += start + fish_value(command.operands) + "\n";
    for (const OptionSynopsis& option : command.options) {
      out += start;
      for (const std::string& name : option.names)
        out += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      if (!option.value.meta.empty()) out += " -r" + fish_value(option.value);
      out += " -d " + fish_word(option.help) + "\n";
    }
  }
  return out;
}

// `script` with `table` in place of its line "# TABLE".
std::string with_table(std::string_view script, const std::string& table) {
  const std::size_t mark = script.find("# TABLE\n");
  return std::string(script.substr(0, script.rfind('\n', mark) + 1)) + table +
         std::string(script.substr(script.find('\n', mark) + 1));
}

class CompletionCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positionals("bash|zsh|fish", shells_, 1, "The shell to write the script for");
  }

  Result<int> run() override {
    const std::string shell = shells_.empty() ? "" : shells_.front();
    if (shell != "bash" && shell != "zsh" && shell != "fish")
      return usage_error(shell.empty() ? "no shell was named" : "there is no script for '" + shell + "'",
                         "Give bash, zsh or fish.");
    RW_ASSIGN(OutputFile out, OutputFile::create("-"));
    if (shell == "bash") out.write(with_table(bash_completion(), bash_table(synopses())));
    if (shell == "zsh") out.write(with_table(zsh_completion(), zsh_table(synopses())));
    if (shell == "fish") out.write(with_table(fish_completion(), fish_table(synopses())));
    RW_TRY(out.commit());
    return 0;
  }

 private:
  std::vector<std::string> shells_;
};

const Registration<CompletionCommand> kCompletionRegistration(
    "completion", "Write a shell's script for completing these commands",
    {"rootward completion bash > ~/.local/share/bash-completion/completions/rootward",
     "rootward completion zsh > ~/.zfunc/_rootward",
     "rootward completion fish > ~/.config/fish/completions/rootward.fish"});

}  // namespace
}  // namespace rootward
