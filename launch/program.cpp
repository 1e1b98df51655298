#include "launch/program.h"

#include <fmt/format.h>

#include <cstdio>

#include "dist/world.h"
#include "launch/cli/command_line.h"
#include "support/progress.h"

namespace posweep {
namespace {

int report(const std::exception& error) {
  say(fmt::format("error: {}", error.what()));
  return exit_code_of(error);
}

}  // namespace

int run_program(int argc, const char* const* argv, const EncodingTable& encodings) {
  const Command program{
      .name = "posweep",
      .summary = "Sweeps positional encodings and says whether their ranking holds at scale.",
      .subcommands = all_commands()};
  // Every rank has the same words, so one answers for all. The others end well: a launcher that
  // saw one fail might end rank 0 before it has spoken.
  const bool speaks = find_launch().value_or(Launch()).rank == 0;
  CommandLine line;
  try {
    line = parse_command_line(program, POSWEEP_VERSION,
                              std::vector<std::string>(argv + 1, argv + argc));
  } catch (const InputError& error) {
    return speaks ? report(error) : kExitDone;
  }
  try {
    fmt::print("{}", speaks ? line.answer : "");
    const int code =
        line.command == nullptr ? kExitDone : line.command->run({encodings, line.values});
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
    return code;
  } catch (const std::exception& error) {
    return report(error);
  }
}

}  // namespace posweep
