#include <sys/prctl.h>

#include <csignal>

#include "launch/cli/command.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace {

int trial(const Invocation& given) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A scheduler's warning is for the run that waits, which must not get another kernel by it.
  for (const int warning : {SIGUSR1, SIGTERM}) {
    static_cast<void>(std::signal(warning, SIG_IGN));
  }
  const auto card = static_cast<int>(given.integer("--card", 0, Range::between(0, 127)));
  return serve_trial(given.text("CASE"), card) ? kExitDone : kExitFailed;
}

}  // namespace

Command trial_command() {
  return {.name = "trial",
          .summary = "Check one fused kernel on a GPU; a run calls this before it uses one",
          .arguments = {{.name = "CASE",
                         .help = "As a log names it, such as 'norm, width 768'",
                         .required = true},
                        {"--card", "N", "Among the visible GPUs (0)"}},
          .run = trial};
}

}  // namespace posweep
