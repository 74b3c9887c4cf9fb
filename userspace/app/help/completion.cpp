#include "app/help/completion.h"

#include <fmt/core.h>

#include "base/text.h"

namespace dnstrace {
namespace {

constexpr std::string_view kBash = R"sh(_dnstrace() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} command={first} words='' files=''
  case ${{COMP_WORDS[1]}} in {names}) ((COMP_CWORD == 1)) || command=${{COMP_WORDS[1]}} ;; esac
  case "$command $before $word" in
{cases}  esac
  [[ $COMP_CWORD != 1 || $word == -* ]] || words='{words}'
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  [[ -z $files && " ${{COMP_WORDS[*]:0:COMP_CWORD}} " != *' -- '* ]] || compopt -o default 2>/dev/null
}}
complete -F _dnstrace dnstrace
)sh";

constexpr std::string_view kZsh = R"sh(#compdef dnstrace
_dnstrace() {{
  local command={first} commands=({described})
  if ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then
    _describe command commands
    return
  elif [[ $words[2] != -* ]]; then
    command=$words[2]
    shift words
    ((CURRENT--))
  fi
  case $command in
{cases}  esac
}}
if [[ $funcstack[1] == _dnstrace ]]; then _dnstrace "$@"; else compdef _dnstrace dnstrace; fi
)sh";

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char each : text) {
    if (special.find(each) != std::string_view::npos) escaped += '\\';
    escaped += each;
  }
  return escaped;
}

std::string in_quotes(std::string_view text) {
  return '"' + with_backslashes(text, "\"$\\") + '"';
}

std::vector<std::string> names_of(const std::vector<CommandOutline>& commands) {
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const CommandOutline& command : commands) names.push_back(command.name);
  return names;
}

std::string bash_case(const std::string& pattern, const OptionOutline& option) {
  return fmt::format("  {}) {} ;;\n", pattern,
                     option.takes_file ? "files=1" : "words='" + join(option.choices, " ") + "'");
}

std::string zsh_value(const OptionOutline& option) {
  if (option.value.empty()) return "";
  const std::string choices = option.choices.empty() ? " " : "(" + join(option.choices, " ") + ")";
  return fmt::format(":{}:{}", with_backslashes(option.value, ":"), option.takes_file ? "_files" : choices);
}

std::string fish_value(const OptionOutline& option) {
  return option.takes_file        ? " -F"
         : option.choices.empty() ? ""
                                  : " -a " + in_quotes(join(option.choices, " "));
}

}  // namespace

std::string bash_completion(const std::vector<CommandOutline>& commands) {
  std::string cases;
  for (const CommandOutline& command : commands) {
    OptionOutline flags;
    for (const OptionOutline& option : command.options) {
      for (const std::string& flag : option.flags) {
        flags.choices.push_back(flag);
        if (!option.value.empty()) cases += bash_case(fmt::format("'{} {} '*", command.name, flag), option);
      }
    }
    cases += bash_case(fmt::format("'{} '*' -'*", command.name), flags);
    for (const OptionOutline& argument : command.arguments)
      cases += bash_case(fmt::format("'{} '*", command.name), argument);
  }
  return fmt::format(kBash, fmt::arg("first", commands.front().name),
                     fmt::arg("names", join(names_of(commands), "|")),
                     fmt::arg("words", join(names_of(commands), " ")), fmt::arg("cases", cases));
}

std::string zsh_completion(const std::vector<CommandOutline>& commands) {
  std::string described;
  std::string cases;
  for (const CommandOutline& command : commands) {
    described += "\n    " + in_quotes(command.name + ':' + command.help);
    cases += fmt::format("  {}) _arguments", command.name);
    for (const OptionOutline& option : command.options) {
      for (const std::string& flag : option.flags)
        cases += " \\\n    " + in_quotes(fmt::format("*{}[{}]{}", flag, with_backslashes(option.help, "[]"),
                                                     zsh_value(option)));
    }
    for (const OptionOutline& argument : command.arguments)
      cases += " \\\n    " + in_quotes((argument.repeats ? "*" : "") + zsh_value(argument));
    cases += " ;;\n";
  }
  return fmt::format(kZsh, fmt::arg("first", commands.front().name), fmt::arg("described", described),
                     fmt::arg("cases", cases));
}

std::string fish_completion(const std::vector<CommandOutline>& commands) {
  const std::vector<std::string> names = names_of(commands);
  std::string script = "complete -c dnstrace -f\n";
  for (const CommandOutline& command : commands) {
    script += fmt::format("complete -c dnstrace -n __fish_is_first_arg -a {} -d {}\n", command.name,
                          in_quotes(command.help));
    const std::string start =
        command.name == names.front()
            ? fmt::format("complete -c dnstrace -n 'not __fish_seen_subcommand_from {}'",
                          join(std::vector(names.begin() + 1, names.end()), " "))
            : fmt::format("complete -c dnstrace -n '__fish_seen_subcommand_from {}'", command.name);
    for (const OptionOutline& option : command.options) {
      script += start;
      for (const std::string& flag : option.flags)
        script += flag.size() == 2 ? " -s " + flag.substr(1) : " -l " + flag.substr(2);
      script += fmt::format("{}{} -d {}\n",
                            option.value.empty() ? ""
                            : option.takes_file  ? " -r"
                                                 : " -x",
                            fish_value(option), in_quotes(option.help));
    }
    for (const OptionOutline& argument : command.arguments) script += start + fish_value(argument) + '\n';
  }
  return script;
}

}  // namespace dnstrace
