#include "launch/slurm/client.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <regex>
#include <set>

#include "dist/mpi_library.h"
#include "launch/slurm/scripts.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/process.h"
#include "support/text.h"

namespace posweep {
namespace {

struct Reply {
  bool succeeded = false;
  std::string output;
};

/// The command's stderr is ours, so that the user reads Slurm's messages as they are.
Reply ask_shell(const std::string& command) {
  ChildProcess shell({"/bin/sh", "-c", command});
  std::string output = shell.read_all();
  return {shell.failure().empty(), std::move(output)};
}

/// The number after "KEY =" or "KEY=" in `scontrol show config`.
std::optional<std::int64_t> setting(const std::string& config, std::string_view key) {
  const std::size_t at = config.find(key);
  const std::size_t first = config.find_first_not_of(" =", at + key.size());
  if (at == std::string::npos || first == std::string::npos) {
    return std::nullopt;
  }
  return parse_integer(config.substr(first, config.find_first_of(",\n", first) - first));
}

/// An `env -u ...` prefix that runs a command without the `unwanted` environment variables.
std::string without(const std::function<bool(const std::string&)>& unwanted) {
  std::string command = "env";
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string name = split(*entry, '=').front();
    command += unwanted(name) ? " -u " + shell_word(name) : "";
  }
  return command + " ";
}

/// Whether this variable comes from an enclosing Slurm job. sbatch would pass it on to the new job,
/// where srun would read it as an option.
bool is_of_a_job(const std::string& name) {
  static const std::set<std::string> kOfTheSite = {"SLURM_CONF", "SLURM_CONF_SERVER",
                                                   "SLURM_CLUSTERS", "SLURM_JWT"};
  return !kOfTheSite.contains(name) &&
         (name.starts_with("SLURM_") || name.starts_with("SRUN_") || name.starts_with("PMI_") ||
          (name.starts_with("PMIX_") && !name.starts_with("PMIX_MCA_")));
}

/// Whether sbatch would prefer this variable to an #SBATCH line of the script.
bool overrides(const std::string& name, const std::string& script) {
  static const std::map<std::string, std::string> kIrregular = {
      {"timelimit", "time"},  {"array-inx", "array"}, {"mem-per-node", "mem"},
      {"mem-per-cpu", "mem"}, {"mem-per-gpu", "mem"}, {"no-requeue", "requeue"}};
  if (!name.starts_with("SBATCH_")) {
    return false;
  }
  std::string option = lowercase(name.substr(name.find('_') + 1));
  std::ranges::replace(option, '_', '-');
  const auto is_set = [&](const std::string& key) {
    return script.find("\n#SBATCH --" + key + "=") != std::string::npos ||
           script.find("\n#SBATCH --" + key + "\n") != std::string::npos;
  };
  return is_set(option) || (kIrregular.contains(option) && is_set(kIrregular.at(option)));
}

/// The two binary interfaces differ in this constant.
bool is_open_mpi(const MpiLibrary& mpi) { return mpi.in_place == 1; }

}  // namespace

bool has_slurm() { return ask_shell("command -v sbatch").succeeded; }

void require_slurm() {
  if (!has_slurm()) {
    throw InputError(
        "sbatch is not on PATH; submit from a login node of the cluster, or pass --dry-run to only "
        "write the scripts");
  }
}

std::string send_to_slurm(const std::filesystem::path& script, const std::string& dependency) {
  const std::string text = read_file(script);
  const Reply reply = ask_shell(
      without([&](const std::string& name) { return is_of_a_job(name) || overrides(name, text); }) +
      fmt::format("sbatch --parsable {} {}", dependency.empty() ? "" : shell_word(dependency),
                  shell_word(script)));
  // A site's own filter may print lines before the one with the id.
  std::string id(trim(reply.output));
  id = id.substr(id.rfind('\n') + 1);
  if (!reply.succeeded || !parse_integer(split(id, ';').front())) {
    throw std::runtime_error(fmt::format(
        "sbatch did not accept {}, for the reason above{}. Correct the cluster file, where "
        "max_queued meets a limit on submitted jobs, and submit again: what was queued before this "
        "stays queued",
        script.string(), reply.output.empty() ? "" : " or this one: " + quote(reply.output)));
  }
  return id;
}

std::map<std::string, QueuedTask> queued_tasks(const std::string& cluster) {
  // The user's own defaults could hide jobs.
  const Reply reply =
      ask_shell(without([](const std::string& name) { return name.starts_with("SQUEUE_"); }) +
                "squeue --me --noheader --all --array --format='%i|%T|%r'" +
                (cluster.empty() ? "" : " --clusters=" + shell_word(cluster)));
  if (!reply.succeeded) {
    throw std::runtime_error(
        "squeue failed, so it is unknown which runs are queued already; nothing was submitted");
  }
  std::map<std::string, QueuedTask> tasks;
  for (const std::string& line : split(reply.output, '\n')) {
    if (const auto cells = split(line, '|'); cells.size() >= 3) {
      const bool held = lowercase(cells[2]).find("held") != std::string::npos ||
                        cells[2] == "DependencyNeverSatisfied";
      tasks[cells[0]] = {.ending = cells[1] == "COMPLETING", .held = held ? cells[2] : ""};
    }
  }
  return tasks;
}

std::int64_t slurm_array_limit() {
  constexpr std::int64_t kSlurmDefault = 1001;
  const std::string config = ask_shell("scontrol show config 2>/dev/null").output;
  const std::int64_t size = setting(config, "MaxArraySize").value_or(kSlurmDefault);
  return std::min(size, setting(config, "max_array_tasks").value_or(size));
}

bool needs_mpirun(const Cluster& cluster, bool several_ranks) {
  const std::string& launcher = cluster.launcher;
  const Reply plugins = ask_shell("srun --mpi=list 2>&1");
  if (!plugins.succeeded || (launcher.empty() && !several_ranks)) {
    return false;
  }
  const auto lacks = [&](const std::string& name) {
    return plugins.output.find(name) == std::string::npos;
  };
  const auto reject = [](const std::string& cause) {
    throw InputError(fmt::format(
        "these jobs could not start, since {}. In the cluster file, set `launcher: mpirun` and "
        "load your MPI under `setup`. For an MPI of MPICH's family, `launcher: srun --mpi=pmi2 "
        "--kill-on-bad-exit` works too, or on a Cray --mpi=cray_shasta",
        cause));
  };
  std::smatch plugin;
  const std::string command = launcher == "srun" ? "srun --mpi=pmix" : launcher;
  if (std::regex_search(command, plugin, std::regex(R"(^srun\b.* --mpi[= ](\w+))")) &&
      lacks(plugin[1])) {
    reject("`srun --mpi=list` does not have " + plugin.str(1));
  }
  // Lines under `setup` may load another MPI. Without them, a job finds what we find here.
  const bool as_here = cluster.setup.empty();
  if (as_here && split(launcher, ' ').front() == "mpirun" && find_mpirun().empty()) {
    reject("mpirun is not on PATH");
  }
  // Open MPI's ranks need PMIx, and MPICH's abort under it.
  if (launcher == "srun" && as_here && several_ranks && !is_open_mpi(load_mpi())) {
    reject("this MPI does not speak PMIx");
  }
  const bool fits_srun =
      !launcher.empty() || (!lacks("pmix") && (!as_here || is_open_mpi(load_mpi())));
  if (!fits_srun && find_mpirun().empty()) {
    reject(fmt::format("mpirun is not on PATH, and {}",
                       lacks("pmix") ? "this Slurm lacks PMIx" : "this MPI does not speak PMIx"));
  }
  return !fits_srun;
}

std::filesystem::path find_mpirun() { return trim(ask_shell("command -v mpirun").output); }

}  // namespace posweep
