#include "app/help/outline.h"

#include <CLI/App.hpp>

#include "base/text.h"
#include "capture/hooks.h"
#include "diagnose/catalogue.h"

namespace dnstrace {
namespace {

std::vector<std::string> choices_for(const std::string& value) {
  std::vector<std::string> choices;
  if (contains(value, "|")) {
    for (const std::string_view choice : split(value, "|")) choices.emplace_back(choice);
  } else if (value.starts_with("CAUSE")) {
    for (const Cause& cause : cause_catalogue()) choices.emplace_back(cause.id);
  } else if (value == "HOOK") {
    choices = removable_hooks();
  }
  return choices;
}

OptionOutline outline_of_option(const CLI::Option& option) {
  OptionOutline outline{.help = option.get_description(), .group = option.get_group()};
  for (const std::string& name : option.get_snames()) outline.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) outline.flags.push_back("--" + name);
  if (option.get_expected_max() > 0)
    outline.value = outline.flags.empty() ? option.get_name() : option.get_type_name();
  outline.choices = choices_for(outline.value);
  outline.takes_file = outline.value == "FILE" || outline.value == "FOLDER" || outline.value == "PATH";
  outline.repeats = option.get_expected_max() > 1;
  return outline;
}

}  // namespace

std::vector<CommandOutline> outline_of(const CLI::App& app) {
  std::vector<CommandOutline> commands;
  for (const CLI::App* command : app.get_subcommands({})) {
    CommandOutline& outline =
        commands.emplace_back(CommandOutline{command->get_name(), command->get_description()});
    for (const CLI::Option* option : command->get_options())
      (option->get_positional() ? outline.arguments : outline.options).push_back(outline_of_option(*option));
  }
  return commands;
}

}  // namespace dnstrace
