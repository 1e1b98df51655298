#include "launch/slurm/submission.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "launch/folder/json_fields.h"
#include "support/csv.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/text.h"
#include "support/yaml.h"

namespace posweep {
namespace fs = std::filesystem;
namespace {

/// Each row below the header, as a map from the columns' names.
std::vector<Config> read_rows(const fs::path& file) {
  const std::vector<CsvRow> lines =
      parse_csv(fs::exists(file) ? read_file(file) : "", file.string());
  std::vector<Config> rows;
  for (std::size_t i = 1; i < lines.size(); ++i) {
    const Location where{file.string(), lines[i].line};
    if (lines[i].cells.size() != lines[0].cells.size()) {
      throw InputError(where, "the file is damaged: a row is cut short");
    }
    Config& row = rows.emplace_back(Config::map().located(where));
    for (std::size_t column = 0; column < lines[0].cells.size(); ++column) {
      if (!lines[i].cells[column].empty()) {
        row.set(lines[0].cells[column], Config::text(lines[i].cells[column]).located(where));
      }
    }
  }
  return rows;
}

std::string trial_text(Task task, bool later) {
  if (task.kind == Task::Kind::timing || task.kind == Task::Kind::challenge) {
    return task.kind == Task::Kind::timing ? "timing" : "challenge";
  }
  return task.is_trial() && !later ? std::to_string(task.number) : "";
}

std::string jobs_table(const Plan& plan, const std::vector<JobArray>& arrays) {
  std::string table = "job,key,trial," + csv_line(name_columns());
  std::int64_t job = 0;
  for (const JobArray& array : arrays) {
    for (const JobTasks& tasks : array.jobs) {
      std::set<std::size_t> searches;
      for (const Task& task : tasks) {
        const bool later = is_later_trial(plan.stored, task);
        if (!later || searches.insert(task.cell).second) {
          table +=
              fmt::format("{},{},{},{}", job, submission_key(plan, task), trial_text(task, later),
                          csv_line(name_cells(undecided_run(plan.stored, task))));
        }
      }
      ++job;
    }
  }
  return table;
}

bool is_unused_dry_run(const fs::path& submission) {
  std::error_code absent;
  return fs::exists(submission / "dry-run") && !fs::exists(submission / "plan.json") &&
         fs::is_empty(submission / "logs", absent);
}

}  // namespace

std::vector<Task> SubmittedTask::tasks_in(const FolderPlan& plan) const {
  const auto found = std::ranges::find(plan.cells, cell, &CellPlan::name);
  if (found == plan.cells.end()) {
    throw InputError("jobs.csv names a cell that the frozen sweep lacks: " + describe_cell(cell));
  }
  const auto index = static_cast<std::size_t>(found - plan.cells.begin());
  if (const auto number = parse_integer(trial)) {
    return {{index, Task::Kind::trial, *number}};
  }
  if (!trial.empty()) {
    return trials_of(plan, index, trial == "timing" ? Task::Kind::timing : Task::Kind::challenge);
  }
  const auto of_seed = find_seed(plan, index, seed);
  // The preparing job may since have found that another budget's search serves this cell.
  return of_seed ? std::vector{*of_seed} : trials_of(plan, plan.tuning_cell(index).value_or(index));
}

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
  Config context = context_of(source, source.base);
  context.set("defaults", source.defaults);
  write_file(submission.path_ / "submission.json", context.json());
  write_file(submission.path_ / "jobs.csv", jobs_table(plan, arrays));
  return submission;
}

SweepSource Submission::source() const {
  const Config context = load_yaml(path_ / "submission.json");
  SweepSource source = with_context(load_yaml(path_ / "sweep.json"), context);
  if (const Config* defaults = context.find("defaults")) {
    source.defaults = *defaults;
  }
  return source;
}

std::vector<SubmittedTask> Submission::tasks() const {
  std::vector<SubmittedTask> tasks;
  for (const Config& row : read_rows(path_ / "jobs.csv")) {
    SubmittedTask& task =
        tasks.emplace_back(row.at("job").as_integer("job"), row.at("key").scalar());
    from_json(row, task.cell);
    task.seed = row.at("seed").as_integer("seed");
    if (const Config* trial = row.find("trial")) {
      task.trial = trial->scalar();
    }
  }
  return tasks;
}

std::vector<SentArray> Submission::sent() const {
  std::vector<SentArray> arrays;
  for (const Config& row : read_rows(path_ / "sent.csv")) {
    arrays.push_back({row.at("slurm_id").scalar(), row.at("first_job").as_integer("first_job"),
                      row.at("jobs").as_integer("jobs")});
  }
  return arrays;
}

void Submission::record_sent(const SentArray& array) const {
  const fs::path file = path_ / "sent.csv";
  write_file(file, fmt::format("{}{},{},{}\n",
                               fs::exists(file) ? read_file(file) : "slurm_id,first_job,jobs\n",
                               array.slurm_id, array.first_job, array.jobs));
}

FolderPlan Submission::prepared_plan() const {
  const fs::path file = path_ / "plan.json";
  if (!fs::exists(file)) {
    throw InputError({path_.string()},
                     "the job prepare.sbatch has not run yet, or ran under an earlier release; it "
                     "must come first. `posweep submit` sends what is left");
  }
  return parse_plan(read_file(file), file.string());
}

void Submission::write_prepared_plan(const FolderPlan& plan) const {
  write_file(path_ / "plan.json", plan_text(plan));
}

fs::path Submission::mark(std::string_view name, std::int64_t job) const {
  return path_ / "logs" / fmt::format("{}-{}", name, job);
}

}  // namespace posweep
