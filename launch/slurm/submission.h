#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/slurm/packing.h"
#include "launch/sweep/plan.h"

namespace posweep {

/// A run that a submission gave to one of its jobs.
struct SubmittedRun {
  std::int64_t job = 0;   // counted through all of the submission's arrays
  std::size_t index = 0;  // in the frozen sweep's plan
  std::string key;        // submission_key()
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
  /// Takes the next number, and freezes the sweep and each job's runs there. A dry run
  /// takes the place of one before it, unless that one's scripts have been run.
  static Submission create(const Plan& plan, const std::vector<JobArray>& arrays, bool dry);

  const std::filesystem::path& path() const { return path_; }
  SweepFolder sweep_folder() const { return SweepFolder(path_.parent_path().parent_path()); }

  SweepSource source() const;
  std::vector<SubmittedRun> runs() const;

  std::vector<SentArray> sent() const;
  void record_sent(const SentArray& array) const;

  /// The plan's runs as the preparing job found them, with their ids and folders.
  RunList prepared_runs() const;
  void write_prepared_runs(const RunList& runs) const;

  /// A file by which a job's script and its posweep tell each other, and `submit`, what happened:
  /// started, progress, ended or requeued.
  std::filesystem::path mark(std::string_view name, std::int64_t job) const;

 private:
  std::filesystem::path path_;
};

}  // namespace posweep
