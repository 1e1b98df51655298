#include "launch/launcher.h"

#include <array>

#include "support/numbers.h"
#include "support/process.h"

namespace posweep {
namespace {

struct LauncherVariables {
  const char* rank;
  const char* size;
};

// Slurm's come last: under an mpirun in a job they describe its daemons, not our ranks.
constexpr std::array kLaunchers = {
    LauncherVariables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    LauncherVariables{"PMI_RANK", "PMI_SIZE"},
    LauncherVariables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

}  // namespace

std::optional<Launch> find_launch() {
  for (const LauncherVariables& launcher : kLaunchers) {
    if (const auto size = parse_integer(variable(launcher.size))) {
      return Launch{static_cast<int>(parse_integer(variable(launcher.rank)).value_or(0)),
                    static_cast<int>(*size), launcher.size};
    }
  }
  if (const auto rank = parse_integer(variable("PMIX_RANK"))) {
    return Launch{.rank = static_cast<int>(*rank), .size = 0};
  }
  return std::nullopt;
}

}  // namespace posweep
