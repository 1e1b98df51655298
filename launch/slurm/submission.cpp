#include "launch/slurm/submission.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/csv.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// The rows below the header, each with at least `columns` cells.
std::vector<std::vector<Config>> read_rows(const fs::path& file, std::size_t columns) {
  std::vector<std::vector<Config>> rows;
  for (const CsvRow& row : parse_csv(fs::exists(file) ? read_file(file) : "", file.string())) {
    const Location where{file.string(), row.line};
    if (row.cells.size() < columns) {
      throw InputError(where, "the file is damaged: a row is cut short");
    }
    if (row.line > 1) {
      std::vector<Config>& cells = rows.emplace_back();
      for (const std::string& cell : row.cells) {
        cells.push_back(Config::text(cell).located(where));
      }
    }
  }
  return rows;
}

bool is_unused_dry_run(const fs::path& submission) {
  std::error_code absent;
  return fs::exists(submission / "dry-run") && !fs::exists(submission / "runs.csv") &&
         fs::is_empty(submission / "logs", absent);
}

}  // namespace

std::vector<Submission> Submission::all_in(const SweepFolder& folder) {
  std::map<std::int64_t, fs::path> by_number;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder.path() / "slurm", absent)) {
    if (const auto number = parse_integer(entry.path().filename().string())) {
      by_number.emplace(*number, entry.path());
    }
  }
  std::vector<Submission> submissions;
  submissions.reserve(by_number.size());
  for (const auto& [number, path] : by_number) {
    submissions.emplace_back(path);
  }
  return submissions;
}

Submission Submission::create(const Plan& plan, const std::vector<JobArray>& arrays, bool dry) {
  const fs::path parent = fs::canonical(plan.folder.path()) / "slurm";
  fs::create_directories(parent);
  const std::vector<Submission> earlier = all_in(plan.folder);
  std::int64_t number =
      earlier.empty() ? 1 : *parse_integer(earlier.back().path().filename().string());
  const bool replaces = dry && !earlier.empty() && is_unused_dry_run(earlier.back().path());
  while (!replaces && !fs::create_directory(parent / std::to_string(number))) {
    ++number;
  }
  Submission submission(parent / std::to_string(number));
  fs::create_directory(submission.path_ / "logs");  // or Slurm fails each job without a word
  for (const fs::directory_entry& file : fs::directory_iterator(submission.path_)) {
    const std::string name = file.path().filename().string();
    if ((name.starts_with("tune-") || name.starts_with("train-")) && name.ends_with(".sbatch")) {
      fs::remove(file.path());
    }
  }
  if (dry) {
    append_to_file(submission.path_ / "dry-run", "");
  }

  const SweepSource& source = plan.sweep.source;
  write_file(submission.path_ / "sweep.json", source.file.json());
  write_file(submission.path_ / "submission.json", context_of(source, source.base).json());

  std::string table = "job,index,key," + csv_line(name_columns());
  std::int64_t job = 0;
  for (const JobArray& array : arrays) {
    for (const JobRuns& indices : array.jobs) {
      for (const std::size_t index : indices) {
        const ListedRun& run = plan.runs[index];
        table += fmt::format("{},{},{},{}", job, index, submission_key(plan, index),
                             csv_line(name_cells(run)));
      }
      ++job;
    }
  }
  write_file(submission.path_ / "jobs.csv", table);
  return submission;
}

SweepSource Submission::source() const {
  return with_context(load_yaml(path_ / "sweep.json"), load_yaml(path_ / "submission.json"));
}

std::vector<SubmittedRun> Submission::runs() const {
  std::vector<SubmittedRun> runs;
  for (const auto& cells : read_rows(path_ / "jobs.csv", 3)) {
    runs.push_back({cells[0].as_integer("job"),
                    static_cast<std::size_t>(cells[1].as_integer("index")), cells[2].scalar()});
  }
  return runs;
}

std::vector<SentArray> Submission::sent() const {
  std::vector<SentArray> arrays;
  for (const auto& cells : read_rows(path_ / "sent.csv", 3)) {
    arrays.push_back(
        {cells[0].scalar(), cells[1].as_integer("first_job"), cells[2].as_integer("jobs")});
  }
  return arrays;
}

void Submission::record_sent(const SentArray& array) const {
  const fs::path file = path_ / "sent.csv";
  write_file(file, fmt::format("{}{},{},{}\n",
                               fs::exists(file) ? read_file(file) : "slurm_id,first_job,jobs\n",
                               array.slurm_id, array.first_job, array.jobs));
}

RunList Submission::prepared_runs() const {
  const fs::path file = path_ / "runs.csv";
  if (!fs::exists(file)) {
    throw InputError({path_.string()},
                     "the job prepare.sbatch has not run yet; it must come first");
  }
  return parse_run_list(read_file(file), file.string());
}

void Submission::write_prepared_runs(const RunList& runs) const {
  write_file(path_ / "runs.csv", run_list_text(runs));
}

fs::path Submission::mark(std::string_view name, std::int64_t job) const {
  return path_ / "logs" / fmt::format("{}-{}", name, job);
}

}  // namespace posweep
