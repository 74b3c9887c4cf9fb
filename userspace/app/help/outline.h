// The commands and options as plain data, from which the man page and the completions are written.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace dnstrace {

struct OptionOutline {
  std::vector<std::string> flags;  // none for an argument
  std::string value;               // its name in the help; empty for a switch
  std::string help;
  std::string group;
  std::vector<std::string> choices;
  bool takes_file = false;
  bool repeats = false;
};

struct CommandOutline {
  std::string name;
  std::string help;
  std::vector<OptionOutline> options;
  std::vector<OptionOutline> arguments;
};

// The default command comes first.
std::vector<CommandOutline> outline_of(const CLI::App& app);

}  // namespace dnstrace
