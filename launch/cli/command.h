#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/exit_codes.h"
#include "support/config.h"
#include "support/options.h"

namespace posweep {

/// One thing that a command takes. A name that starts with "--" is an option, or a flag if it has
/// no `value_name`; any other name, such as "FILE", is a positional argument.
struct Argument {
  std::string name;
  std::string value_name;
  std::string help;
  bool required = false;
  bool repeatable = false;
};

/// What the user gave a command, by Argument::name. An undeclared name throws std::out_of_range.
struct Invocation {
  std::map<std::string, std::vector<std::string>> values;

  bool has(const std::string& name) const { return !values.at(name).empty(); }
  const std::vector<std::string>& all(const std::string& name) const { return values.at(name); }
  std::string text(const std::string& name, const std::string& default_value = "") const;
  /// These check a value as the keys of a file are checked. The first of `choices` is the default.
  std::int64_t integer(const std::string& name, std::int64_t default_value, Range range = {}) const;
  double number(const std::string& name, double default_value, Range range) const;
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  /// --threads, where 0 stands for the fallback.
  int threads(int default_value = 0) const;
};

/// An option's value, to be read as the key `name` of a file is.
Options as_options(const std::string& name, const std::string& value);

/// Has either `run`, which returns the exit code, or `subcommands`. Exceptions are reported for it.
struct Command {
  std::string name;
  std::string summary;
  std::vector<Argument> arguments;
  std::function<int(const Invocation&)> run;
  std::vector<Command> subcommands;
};

/// The program's commands, in the order of its help.
std::vector<Command> all_commands();

}  // namespace posweep
