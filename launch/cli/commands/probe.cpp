#include "launch/cli/commands/checkpoint_arguments.h"

namespace posweep {

Command probe_command() {
  return measuring_command(
      "probe", "Show what a checkpoint knows of position", {},
      {{{"--segments", "N", "Parts of the window for the loss by position; 0 for none (8)"},
        "position_segments"},
       {{"--draws", "N", "Tokens to score after a shuffled prefix; 0 for none (1000)"},
        "shuffle_draws"},
       {{"--steps", "N", "Training steps of the position probes; 0 for none (500)"},
        "probe_steps"}},
      [](const Invocation& /*given*/, MeasureRequest& request) { request.probe = true; });
}

}  // namespace posweep
