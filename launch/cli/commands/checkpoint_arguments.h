#pragma once

#include <functional>
#include <vector>

#include "launch/cli/command.h"
#include "trainer/tools/requests.h"

// What the commands that work on a checkpoint share.

namespace posweep {

/// An option that stands for `--set eval.KEY=VALUE`.
struct EvalOption {
  Argument argument;
  const char* key;
};

Argument checkpoint_argument();
Argument trust_argument();
void read_trust(const Invocation& given);

/// CHECKPOINT, then `own` and `options`, then --set and --threads.
std::vector<Argument> model_arguments(const std::vector<Argument>& own,
                                      const std::vector<EvalOption>& options);
ModelRequest read_model_request(const Invocation& given, const std::vector<EvalOption>& options,
                                Communicator& world);

/// A command that prints measurements, alone or on the ranks of a launcher. `adjust` reads `own`.
Command measuring_command(std::string name, std::string summary, std::vector<Argument> own,
                          std::vector<EvalOption> options,
                          std::function<void(const Invocation&, MeasureRequest&)> adjust);

/// For work that one process does: under a launcher, the other ranks do nothing.
int on_one_rank(const std::function<std::string()>& result);

}  // namespace posweep
