#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "dist/world.h"
#include "launch/cli/command_line.h"
#include "launch/schedule/signals.h"
#include "support/progress.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace {

int report(const std::exception& error) {
  say(fmt::format("error: {}", error.what()));
  return exit_code_of(error);
}

/// Or the next file to be opened would get that number, and with it our messages.
void fill_closed_descriptors() {
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(standard, F_GETFD) < 0) {
      ::open("/dev/null", O_RDWR);
    }
  }
}

/// Returns the exit code.
int run_program(int argc, const char* const* argv) {
  fill_closed_descriptors();
  fail_writes_instead_of(SIGXFSZ);
  make_trials_in_child_processes();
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
    const int code = line.command == nullptr ? kExitDone : line.command->run({line.values});
    flush_output();
    return code;
  } catch (const std::exception& error) {
    return report(error);
  }
}

}  // namespace
}  // namespace posweep

int main(int argc, char** argv) { return posweep::run_program(argc, argv); }
