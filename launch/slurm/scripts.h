#pragma once

#include <filesystem>
#include <string>

#include "launch/slurm/cluster.h"
#include "launch/slurm/packing.h"

namespace posweep {

/// What all scripts of a submission share. Paths are absolute.
struct ScriptContext {
  const Cluster& cluster;
  std::string sweep_name;
  std::filesystem::path submission;
  std::filesystem::path program;
  std::filesystem::path working_folder;  // where the set-up lines run
  std::filesystem::path cache;
  std::filesystem::path mpirun;  // may be empty
  bool needs_mpirun = false;
};

std::string prepare_script(const ScriptContext& context);
std::string array_script(const ScriptContext& context, const JobArray& array,
                         std::int64_t first_job);
std::string report_script(const ScriptContext& context);

}  // namespace posweep
