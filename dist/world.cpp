#include "dist/world.h"

#include <fmt/format.h>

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

std::unique_ptr<Communicator> open_world(int expected) {
  const int size = expected > 0 ? expected : find_launch().value_or(Launch()).size;
  return size == 1 ? single_process() : mpi_world();
}

std::string world_mismatch(const Communicator& world, int expected) {
  const Launch launch = find_launch().value_or(Launch());
  if (world.size() == 1 && launch.size > 1 && expected != 1) {
    return fmt::format(
        "the launcher started {} processes ({}), but each is alone in its MPI world, so it "
        "and posweep's MPI do not match. Use `srun --mpi=pmix`, or the mpirun of the MPI that "
        "posweep loads (see POSWEEP_MPI_LIBRARY). To run one process of a sweep on purpose, pass "
        "--expect-ranks 1",
        launch.size, launch.size_variable);
  }
  if (expected > 0 && world.size() != expected) {
    return fmt::format(
        "{} ranks were expected, but the MPI world has {}; start that many with "
        "`srun --mpi=pmix`, or with the mpirun of the MPI that posweep loads",
        expected, world.size());
  }
  return "";
}

}  // namespace posweep
