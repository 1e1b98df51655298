#include <fmt/format.h>

#include <algorithm>

#include "launch/cli/command.h"
#include "launch/folder/tables.h"
#include "launch/schedule/adoption.h"
#include "launch/schedule/cpus.h"
#include "launch/schedule/job.h"
#include "launch/schedule/sweep_progress.h"
#include "launch/slurm/submission.h"
#include "support/files.h"
#include "support/hash.h"
#include "trainer/device/choice.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// The frozen sweep, with the tasks of one job selected, or of all where `job` is empty.
TaskGraph frozen_graph(const Submission& submission, std::optional<std::int64_t> job) {
  TaskGraph all = list_tasks(read_sweep(submission.source()), submission.sweep_folder());
  Tasks tasks;
  for (const SubmittedTask& row : submission.tasks()) {
    if (!job || row.job == *job) {
      std::ranges::copy(row.tasks_in(all.stored), std::inserter(tasks, tasks.end()));
    }
  }
  if (tasks.empty()) {
    throw InputError({submission.path().string()}, "has no such job; jobs.csv lists them");
  }
  return select(std::move(all), std::move(tasks));
}

bool is_outdated(const Submission& submission) {
  bool later = false;
  for (const Submission& other : Submission::all_in(submission.sweep_folder())) {
    if (later && !other.sent().empty()) {
      return true;
    }
    later = later || other.path() == submission.path();
  }
  return false;
}

int prepare_submission(const Submission& submission) {
  const Plan plan = fit_to_folder(prepare(frozen_graph(submission, std::nullopt), usable_cpus()));
  if (!is_outdated(submission)) {  // else the tables belong to the later one
    adopt_plan(plan, /*retrain=*/false);
  }
  submission.write_prepared_plan(plan.stored);
  return kExitDone;
}

/// Text that changes whenever one of the job's runs saves work: a list of such files. It is empty
/// before the first.
std::string saved_work(const Plan& plan) {
  std::string files;
  RunTracker tracker = plan.preview();
  for (const CurrentRun& row : selected_rows(plan, tracker)) {
    if (row.folder.empty()) {
      continue;
    }
    const RunFolder run = tracker.folder_of(row.run);
    std::vector<fs::path> paths = run.checkpoints();
    paths.insert(paths.end(),
                 {run.final_weights_path(), run.journal_path(), run.path() / "metrics.csv"});
    for (const fs::path& path : paths) {
      if (fs::exists(path)) {
        files += fmt::format("{} {} {}\n", row.run.id, path.filename().string(),
                             path.extension() == ".h5" ? "" : sha256_of_file(path));
      }
    }
  }
  return files;
}

int do_part(const Invocation& given) {
  if (!fs::is_directory(given.text("SUBMISSION"))) {
    throw InputError({given.text("SUBMISSION")}, "is no folder that `posweep submit` wrote");
  }
  const Submission submission(fs::canonical(given.text("SUBMISSION")));
  if (given.text("PART") == "prepare") {
    return prepare_submission(submission);
  }
  if (given.text("PART") == "report") {
    fmt::print("{}", answer_of_sweep(submission.sweep_folder()));
    return kExitDone;
  }
  const std::int64_t job = given.integer("PART", 0);
  const auto note_progress = [&](const Plan& plan) {
    write_file(submission.mark("progress", job), saved_work(plan));
  };
  const auto read = [&](bool /*gpus_have_bf16*/) {
    append_to_file(submission.mark("started", job), "");
    TaskGraph graph = frozen_graph(submission, job);
    if (given.has("--expect-gpu") && graph.device() != DeviceChoice::cpu && !why_no_gpu().empty()) {
      throw InputError("this job was submitted for GPUs, but " + why_no_gpu());
    }
    return graph;
  };
  const auto fit = [&](Plan plan) {
    plan = replace_cells(std::move(plan), submission.prepared_plan(),
                         "a dataset or posweep itself has changed since these jobs were prepared; "
                         "cancel them and submit again");
    reject_changed_code(plan);
    return plan;
  };
  return run_job({.expected_ranks = static_cast<int>(given.integer("--expect-ranks", 0)),
                  .read = read,
                  .fit = fit,
                  .begin = note_progress,  // of an earlier start that was killed
                  .end = [&](const Plan& plan, bool cut_short) {
                    note_progress(plan);
                    if (!cut_short) {  // without the mark, the job is queued again
                      append_to_file(submission.mark("ended", job), "");
                    }
                  }});
}

}  // namespace

Command job_command() {
  return {.name = "job",
          .summary = "Do one part of a submission; the scripts of `submit` call this",
          .arguments = {{.name = "SUBMISSION", .help = "A folder slurm/N", .required = true},
                        {.name = "PART",
                         .help = "prepare, report, or the number of a job in jobs.csv",
                         .required = true},
                        {"--expect-ranks", "N", "Refuse any other size of the MPI world"},
                        {"--expect-gpu", "", "Refuse to let device: auto take the CPU"}},
          .run = do_part};
}

}  // namespace posweep
