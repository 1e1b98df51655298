#pragma once

#include <optional>
#include <string>

namespace posweep {

/// What `mpirun` or `srun` told this process through its environment.
struct Launch {
  int rank = 0;
  int size = 1;               // 0 where the launcher does not say
  std::string size_variable;  // that `size` came from
};

/// Empty where no launcher started this process, as in the batch script of a Slurm job.
std::optional<Launch> find_launch();

}  // namespace posweep
