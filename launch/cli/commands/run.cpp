#include "launch/cli/commands/sweep_arguments.h"

namespace posweep {

Command run_command() {
  return {
      .name = "run",
      .summary = "Train what is unfinished of a sweep and report; alone, or under mpirun or srun",
      .arguments = sweep_arguments(/*with_file=*/true, training_arguments()),
      .run = [](const Invocation& given) {
        return run_sweep(given, [&] { return source_of(given); });
      }};
}

}  // namespace posweep
