#include "launch/slurm/scripts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "launch/embedded.h"
#include "launch/folder/lease.h"
#include "support/files.h"
#include "support/text.h"

namespace posweep {
namespace {

/// Enough restarts for three runs of a job to reach their crash limit, so that the rest can finish.
constexpr int kMaxJobCrashes = 3 * kMaxCrashes;
/// A time limit too short to reach the next saved state must not requeue for ever.
constexpr int kMaxIdleStarts = 3;
constexpr int kMaxPreparationRestarts = 20;

/// An #SBATCH line, or "" for an empty value. sbatch parses quotes and backslashes itself, and
/// expands nothing.
std::string directive(std::string_view option, const std::string& value) {
  std::string quoted = "\"";
  for (const char c : value) {
    quoted += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  }
  return value.empty() ? ""
                       : fmt::format("#SBATCH {}={}\n", option,
                                     shell_word(value) == value ? value : quoted + '"');
}

std::string directive(std::string_view option, std::int64_t value) {
  return directive(option, value > 0 ? std::to_string(value) : "");
}

/// Slurm expands % in the whole path, its working folder included.
std::string log_pattern(const ScriptContext& context, const std::string& role, bool array) {
  return fmt::format("{}/logs/{}-{}.log", join(split(context.submission.string(), '%'), "%%"), role,
                     array ? "%A_%a" : "%j");
}

std::string header(const ScriptContext& context, const std::string& role, bool training) {
  const Cluster& cluster = context.cluster;
  const bool own_partition = !training && !cluster.cpu_partition.empty();
  return "#!/bin/bash\n" +
         directive("--job-name", path_component(context.sweep_name) + "-" + role) +
         directive("--partition", own_partition ? cluster.cpu_partition : cluster.partition) +
         directive("--account", cluster.account) + directive("--time", cluster.time) +
         directive("--mem", cluster.memory) + directive("--cpus-per-task", cluster.cpus_per_rank) +
         directive("--chdir", context.submission.string()) +
         directive("--output", log_pattern(context, role, training)) +
         "#SBATCH --open-mode=append\n#SBATCH --kill-on-invalid-dep=yes\n";
}

std::string own_options(const std::vector<std::string>& options) {
  std::string lines;
  for (const std::string& option : options) {
    const std::size_t equals = option.find('=');
    lines += equals == std::string::npos
                 ? fmt::format("#SBATCH {}\n", option)
                 : directive(option.substr(0, equals), option.substr(equals + 1));
  }
  return lines;
}

std::string set_up(const ScriptContext& context) {
  std::string lines =
      fmt::format("\nposweep={}\nsubmission={}\nexport POSWEEP_CACHE={}\ncd {} || exit\n",
                  shell_word(context.program), shell_word(context.submission),
                  shell_word(context.cache), shell_word(context.working_folder));
  // Where a site starts jobs with --export=NONE, they and their ranks inherit nothing.
  lines += "export SLURM_EXPORT_ENV=ALL\n";
  // Slurm may offer munge first, and a PMIx that lacks it then complains or fails to start.
  lines += "export PMIX_MCA_psec=${PMIX_MCA_psec-^munge}\n";
  if (context.mpirun.is_absolute()) {
    lines += fmt::format("export PATH={}:$PATH\n", shell_word(context.mpirun.parent_path()));
  }
  for (const std::string& line : context.cluster.setup) {
    lines += line + "\n";
  }
  return lines + "\n";
}

/// The rest of the directives of a job that requeues itself before its time limit, and its set-up.
std::string supervised(const ScriptContext& context, const std::vector<std::string>& options) {
  const std::string_view functions = supervise_script().substr(supervise_script().find('\n') + 1);
  return directive("--signal", fmt::format("B:USR1@{}", context.cluster.warning_seconds)) +
         "#SBATCH --requeue\n" + own_options(options) + "\n" + std::string(functions) +
         set_up(context);
}

std::string launch_line(const ScriptContext& context, const JobShape& shape) {
  const Cluster& cluster = context.cluster;
  const std::string& chosen = cluster.launcher;
  if (chosen == "mpirun" || (chosen.empty() && shape.ranks > 1 && context.needs_mpirun)) {
    return fmt::format("mpirun -n {} --bind-to none ", shape.ranks);
  }
  if (!chosen.empty() && chosen != "srun") {
    return chosen + " ";
  }
  if (chosen.empty() && shape.ranks == 1) {
    return "";
  }
  // Some releases of srun do not inherit --cpus-per-task from their job.
  return fmt::format(
      "srun --mpi=pmix --kill-on-bad-exit {}",
      cluster.cpus_per_rank > 0 ? fmt::format("--cpus-per-task={} ", cluster.cpus_per_rank) : "");
}

}  // namespace

std::string prepare_script(const ScriptContext& context) {
  return header(context, "prepare", /*training=*/false) + directive("--ntasks", 1) +
         supervised(context, context.cluster.cpu_options) +
         fmt::format(R"(supervise "$posweep" job "$submission" prepare

# The warning ends the preparation, which goes on from its last saved state.
if ((warned && status != 0 && ${{SLURM_RESTART_COUNT:-0}} < {})); then
  requeue
fi
exit "$status"
)",
                     kMaxPreparationRestarts);
}

std::string report_script(const ScriptContext& context) {
  return header(context, "report", /*training=*/false) + directive("--ntasks", 1) +
         own_options(context.cluster.cpu_options) + set_up(context) +
         "exec \"$posweep\" job \"$submission\" report\n";
}

std::string array_script(const ScriptContext& context, const JobArray& array,
                         std::int64_t first_job) {
  const Cluster& cluster = context.cluster;
  const JobShape& shape = array.shape;
  const std::string throttle = array.throttle > 0 ? fmt::format("%{}", array.throttle) : "";
  const std::string gres =
      fmt::format("gpu:{}{}{}", cluster.gpu_type, cluster.gpu_type.empty() ? "" : ":",
                  shape.gpus / shape.nodes);
  return header(context, array.tuning ? "tune" : "train", /*training=*/true) +
         directive("--array",
                   array.plain ? "" : fmt::format("0-{}{}", array.jobs.size() - 1, throttle)) +
         directive("--nodes", shape.nodes) + directive("--ntasks", shape.ranks) +
         directive("--ntasks-per-node", shape.ranks / shape.nodes) +
         directive("--gres", shape.gpus > 0 ? gres : "") + supervised(context, cluster.options) +
         fmt::format(R"sh(# jobs.csv lists this job's tasks.
job=$(({} + ${{SLURM_ARRAY_TASK_ID:-0}}))
mark() {{ echo "$submission/logs/$1-$job"; }}
rm -f "$(mark ended)" "$(mark requeued)"
progress=$(cat "$(mark progress)" 2>/dev/null)
{}supervise {}"$posweep" job "$submission" "$job" --expect-ranks {}{}

if ((status == 75 || (warned && status != 0))); then
  if [[ $(cat "$(mark progress)" 2>/dev/null) != "$progress" ]]; then
    rm -f "$(mark idle)"
  elif happened_over {} "$(mark idle)"; then
    echo "posweep: error: {} starts in a row saved no progress; raise time in the cluster file" >&2
    exit 1
  fi
  requeue "$(mark requeued)"
elif ((status != 0 && status != 2)) && [[ ! -e $(mark started) ]]; then
  echo "posweep: error: posweep never started; check launcher and setup in the cluster file" >&2
elif ((status != 0 && status != 2)) && [[ ! -e $(mark ended) ]]; then
  # A crash. A run that causes three is given up, and then the others finish.
  happened_over {} "$(mark crashes)" || requeue "$(mark requeued)"
fi
exit "$status"
)sh",
                     first_job, shape.gpus > 0 && shape.ranks > shape.gpus ? "start_mps\n" : "",
                     launch_line(context, shape), shape.ranks,
                     shape.gpus > 0 ? " --expect-gpu" : "", kMaxIdleStarts - 1, kMaxIdleStarts,
                     kMaxJobCrashes);
}

}  // namespace posweep
