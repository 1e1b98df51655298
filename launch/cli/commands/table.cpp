#include "launch/cli/command.h"

namespace posweep {

// Each is defined in the file of its name in this folder.
Command run_command();
Command demo_command();
Command plan_command();
Command status_command();
Command report_command();
Command prune_command();
Command submit_command();
Command job_command();
Command data_command();
Command eval_command();
Command probe_command();
Command sample_command();
Command export_command();
Command import_command();
Command wandb_command();
Command encodings_command();
Command keys_command();
Command bench_command();
Command doctor_command();
Command trial_command();

std::vector<Command> all_commands() {
  // clang-format off
  return {
      run_command(),
      demo_command(),
      plan_command(),
      status_command(),
      report_command(),
      prune_command(),
      submit_command(),
      data_command(),
      eval_command(),
      probe_command(),
      sample_command(),
      export_command(),
      import_command(),
      wandb_command(),
      encodings_command(),
      keys_command(),
      bench_command(),
      doctor_command(),
      job_command(),
      trial_command(),
  };
  // clang-format on
}

}  // namespace posweep
