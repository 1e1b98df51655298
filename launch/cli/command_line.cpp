#include "launch/cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "support/text.h"

namespace posweep {
namespace {

void declare(CLI::App& parser, const Argument& argument) {
  const bool named = argument.name.starts_with("--");
  if (named && argument.value_name.empty()) {
    parser.add_flag(argument.name, argument.help)->disable_flag_override();
    return;
  }
  CLI::Option* option = parser.add_option(argument.name, CLI::callback_t(), argument.help);
  option->type_name(argument.value_name)->required(argument.required);
  if (argument.repeatable && named) {
    option->take_all();
  } else if (argument.repeatable) {
    option->expected(1, -1)->allow_extra_args();
  }
}

CommandLine parse_arguments(const Command& command, const std::string& path,
                            std::span<const std::string> words) {
  CLI::App parser(command.summary, path);
  for (const Argument& argument : command.arguments) {
    declare(parser, argument);
  }
  try {
    parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.answer = parser.help()};
  } catch (const CLI::ParseError& error) {
    throw InputError(fmt::format("{}; see '{} --help'", error.what(), path));
  }
  CommandLine line{.command = &command};
  for (const Argument& argument : command.arguments) {
    const auto& values = line.values[argument.name] = parser.get_option(argument.name)->results();
    if (std::ranges::find(values, "") != values.end()) {
      throw InputError(fmt::format("{} is empty; is a shell variable unset? See '{} --help'",
                                   argument.name, path));
    }
  }
  return line;
}

std::string list_subcommands(const Command& command, const std::string& path) {
  std::string text =
      fmt::format("{}\n\nUsage: {} COMMAND [ARGUMENTS]\n\nCommands:\n", command.summary, path);
  for (const Command& subcommand : command.subcommands) {
    text += fmt::format("  {:<11}{}\n", subcommand.name, subcommand.summary);
  }
  return text + fmt::format("\n'{} COMMAND --help' describes one.\n", path);
}

CommandLine parse_below(const Command& command, const std::string& path,
                        std::span<const std::string> words) {
  if (command.subcommands.empty()) {
    return parse_arguments(command, path, words);
  }
  if (words.empty()) {
    throw InputError(
        fmt::format("a command is missing\n\n{}", trim(list_subcommands(command, path))));
  }
  if (words[0] == "--help" || words[0] == "-h") {
    return {.answer = list_subcommands(command, path)};
  }
  std::vector<std::string> names;
  for (const Command& subcommand : command.subcommands) {
    if (subcommand.name == words[0]) {
      return parse_below(subcommand, path + " " + subcommand.name, words.subspan(1));
    }
    names.push_back(subcommand.name);
  }
  throw InputError(
      fmt::format("{} has no command {}; {}", path, quote(words[0]), suggest(words[0], names)));
}

}  // namespace

CommandLine parse_command_line(const Command& program, const std::string& version,
                               std::span<const std::string> words) {
  if (!words.empty() && words[0] == "--version") {
    return {.answer = fmt::format("{} {}\n", program.name, version)};
  }
  return parse_below(program, program.name, words);
}

}  // namespace posweep
