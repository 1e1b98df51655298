#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "launch/cli/command.h"

namespace posweep {

/// Either a command to run, or the text that --help or --version asked for.
struct CommandLine {
  const Command* command = nullptr;
  std::map<std::string, std::vector<std::string>> values;
  std::string answer;
};

/// `words` are those after the program's name. Bad usage is an InputError.
CommandLine parse_command_line(const Command& program, const std::string& version,
                               std::span<const std::string> words);

}  // namespace posweep
