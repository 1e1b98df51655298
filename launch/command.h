#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "encodings/table.h"
#include "support/config.h"

namespace posweep {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitStopped = 75;  // EX_TEMPFAIL: the same command goes on from here

/// kExitBadInput for an InputError, else kExitFailed.
int exit_code_of(const std::exception& error);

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
  const EncodingTable& encodings;
  std::map<std::string, std::vector<std::string>> values;

  bool has(const std::string& name) const { return !values.at(name).empty(); }
  const std::vector<std::string>& all(const std::string& name) const { return values.at(name); }
  std::string text(const std::string& name, const std::string& fallback = "") const;
  /// A value that is no such number is an InputError.
  std::int64_t integer(const std::string& name, std::int64_t fallback) const;
  double number(const std::string& name, double fallback) const;
};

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
