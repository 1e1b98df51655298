#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/slurm/packing.h"
#include "launch/sweep/plan.h"

namespace posweep {

/// A row of jobs.csv.
struct SubmittedTask {
  std::int64_t job = 0;  // counted through all of the submission's arrays
  std::string key;       // submission_key()
  CellName cell;
  std::int64_t seed = 0;
  std::string trial;  // its number in a search's first round, "timing" or "challenge"

  /// A row with a tuning seed and no `trial` stands for the rest of its cell's search.
  std::vector<Task> tasks_in(const FolderPlan& plan) const;
};

/// An array that Slurm has accepted.
struct SentArray {
  std::string slurm_id;  // "ID" or "ID;CLUSTER"
  std::int64_t first_job = 0;
  std::int64_t jobs = 0;
};

/// The folder slurm/N of a sweep's folder: what one `posweep submit` froze and sent.
class Submission {
 public:
  explicit Submission(std::filesystem::path path) : path_(std::move(path)) {}

  /// Oldest first.
  static std::vector<Submission> all_in(const SweepFolder& folder);
  /// Takes the next number, and freezes the sweep and each job's tasks there. A dry run
  /// takes the place of one before it, unless that one's scripts have been run.
  static Submission create(const Plan& plan, const std::vector<JobArray>& arrays, bool dry);

  const std::filesystem::path& path() const { return path_; }
  SweepFolder sweep_folder() const { return SweepFolder(path_.parent_path().parent_path()); }

  SweepSource source() const;
  std::vector<SubmittedTask> tasks() const;

  std::vector<SentArray> sent() const;
  void record_sent(const SentArray& array) const;

  /// The plan as the preparing job made it, with the data.
  FolderPlan prepared_plan() const;
  void write_prepared_plan(const FolderPlan& plan) const;

  /// A file by which a job's script and its posweep tell each other, and `submit`, what happened:
  /// started, progress, ended or requeued.
  std::filesystem::path mark(std::string_view name, std::int64_t job) const;

 private:
  std::filesystem::path path_;
};

}  // namespace posweep
