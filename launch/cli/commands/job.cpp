#include <fmt/format.h>

#include <algorithm>

#include "launch/cli/command.h"
#include "launch/folder/tables.h"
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

/// The frozen sweep, wanting the runs of one job, or of all where `job` is empty.
RunGraph frozen_graph(const Submission& submission, std::optional<std::int64_t> job) {
  RunGraph all = list_runs(read_sweep(submission.source()), submission.sweep_folder());
  std::vector<bool> keep(all.runs.size());
  for (const SubmittedRun& run : submission.runs()) {
    if (!job || run.job == *job) {
      keep.at(run.index) = true;
    }
  }
  if (std::ranges::count(keep, true) == 0) {
    throw InputError({submission.path().string()}, "has no such job; jobs.csv lists them");
  }
  return narrow(std::move(all), keep);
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
  const Plan plan = place(prepare(frozen_graph(submission, std::nullopt), usable_cpus()));
  if (!is_outdated(submission)) {  // else the tables belong to the later one
    adopt_plan(plan);
  }
  submission.write_prepared_runs(plan.runs);
  return kExitDone;
}

/// Text that changes whenever one of the job's runs saves work: a list of such files. It is empty
/// before the first.
std::string saved_work(const Plan& plan) {
  std::string files;
  RunTracker tracker(plan.folder, plan.runs);
  for (const CurrentRun& row : wanted_rows(plan, tracker)) {
    if (row.run.folder.empty()) {
      continue;
    }
    const RunFolder run = plan.folder.folder_of(row.run);
    std::vector<fs::path> paths = run.checkpoints();
    paths.insert(paths.end(),
                 {run.final_weights_path(), run.journal_path(), run.path() / "metrics.csv"});
    for (const fs::path& path : paths) {
      if (fs::exists(path)) {
        files += fmt::format("{} {} {}\n", row.index, path.filename().string(),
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
    fmt::print("{}", answer_of_sweep(submission.sweep_folder().path()));
    return kExitDone;
  }
  const std::int64_t job = given.integer("PART", 0);
  const auto note_progress = [&](const Plan& plan) {
    write_file(submission.mark("progress", job), saved_work(plan));
  };
  const auto read = [&] {
    append_to_file(submission.mark("started", job), "");
    RunGraph graph = frozen_graph(submission, job);
    if (given.has("--expect-gpu") && graph.device() != DeviceChoice::cpu && !why_no_gpu().empty()) {
      throw InputError("this job was submitted for GPUs, but " + why_no_gpu());
    }
    return graph;
  };
  const auto place = [&](Plan plan) {
    return place_like(std::move(plan), submission.prepared_runs(),
                      "a dataset or posweep itself has changed since these jobs were prepared; "
                      "cancel them and submit again");
  };
  return run_job({.expected_ranks = static_cast<int>(given.integer("--expect-ranks", 0)),
                  .read = read,
                  .place = place,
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
