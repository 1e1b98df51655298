#include "launch/slurm/queued.h"

#include <fmt/format.h>

#include <map>

#include "launch/slurm/client.h"
#include "launch/slurm/submission.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// `stays` says of each job in the queue whether it will go on.
void note_tasks(const Submission& submission, const std::map<std::int64_t, bool>& stays,
                Queued& queued) {
  if (stays.empty()) {
    return;
  }
  for (const SubmittedTask& task : submission.tasks()) {
    if (const auto job = stays.find(task.job); job != stays.end()) {
      (job->second ? queued.keys : queued.cancelled).insert(task.key);
    }
  }
}

}  // namespace

Queued find_queued(const SweepFolder& folder) {
  Queued queued;
  std::map<std::string, std::map<std::string, QueuedTask>> by_cluster;
  std::vector<std::string> held;
  for (const Submission& submission : Submission::all_in(folder)) {
    std::map<std::int64_t, bool> stays;  // by job
    for (const SentArray& array : submission.sent()) {
      const std::vector<std::string> id = split(array.slurm_id + ";", ';');
      if (!by_cluster.contains(id[1])) {
        by_cluster[id[1]] = queued_tasks(id[1]);
      }
      const auto& tasks = by_cluster[id[1]];
      const std::size_t before = stays.size();
      for (std::int64_t task = 0; task < array.jobs; ++task) {
        const auto found =
            tasks.find(tasks.contains(id[0]) ? id[0] : fmt::format("{}_{}", id[0], task));
        if (found == tasks.end()) {
          continue;
        }
        const std::int64_t job = array.first_job + task;
        stays[job] = !found->second.ending || fs::exists(submission.mark("requeued", job));
        if (!found->second.held.empty()) {
          held.push_back(fmt::format("{} ({})", found->first, found->second.held));
        }
      }
      if (stays.size() > before) {
        queued.arrays.push_back(id[0]);
      }
    }
    note_tasks(submission, stays, queued);
  }
  if (!held.empty()) {
    warn(fmt::format("{} queued job(s) will not start until you release or cancel them, such as {}",
                     held.size(), held.front()));
  }
  return queued;
}

void reject_queued_jobs_of_format_1(const SweepFolder& folder) {
  if (folder.format() != 1 || !fs::exists(folder.path() / "slurm") || !has_slurm()) {
    return;
  }
  if (const Queued queued = find_queued(folder); !queued.arrays.empty()) {
    throw InputError(
        {folder.path().string()},
        fmt::format("an earlier release has jobs for it in Slurm's queue, and this one "
                    "must first bring the folder to format {}. Let them end, or: "
                    "scancel {}",
                    kFolderFormat, join(queued.arrays, " ")));
  }
}

}  // namespace posweep
