#include "launch/cli/commands/sweep_arguments.h"

#include <fmt/format.h>

#include "dist/world.h"
#include "launch/cli/commands/checkpoint_arguments.h"
#include "launch/folder/tables.h"
#include "launch/schedule/adoption.h"
#include "launch/schedule/folder_watch.h"
#include "launch/slurm/queued.h"
#include "launch/sweep/defaults.h"
#include "support/files.h"
#include "support/progress.h"

namespace posweep {
namespace {

void end_sweep(const Plan& plan, bool cut_short) {
  const SweepFolder& folder = plan.folder;
  if (cut_short) {
    rebuild_tables(folder);
  } else if (has_tables(plan)) {
    store_report_options(folder.path(), plan.sweep.name, plan.sweep.report);  // over a later job's
    fmt::print("{}", answer_of_sweep(folder));
  } else {
    rebuild_tables(folder);
    throw InputError(fmt::format(
        "a job with other settings has started on {}, so its plan and tables are now its "
        "sweep's, and there is no answer for this one. This job's runs are kept: run it again "
        "afterwards, or give each sweep its own --out",
        folder.path().string()));
  }
}

}  // namespace

std::vector<Argument> sweep_arguments(bool with_file, const std::vector<Argument>& more) {
  std::vector<Argument> arguments = {
      {"--out", "DIR", "The sweep's folder (default: results/NAME)"},
      {.name = "--set",
       .value_name = "KEY=VALUE",
       .help = "Override a setting, as in train.lr=3e-4 or 'seeds=[1, 2]'; may be repeated",
       .repeatable = true},
      {"--only", "PATTERN", "Only the runs that match AXIS=GLOB[,AXIS=GLOB], as in size=1m"},
      {"--retune", "", "Tune anew, where the folder's stored choices would stand"}};
  if (with_file) {
    arguments.push_back({.name = "SWEEP", .help = "The sweep's YAML file", .required = true});
    arguments.push_back(trust_argument());
  }
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

Argument retry_argument() {
  return {"--retry-failed", "", "Try again the runs whose processes died three times"};
}

Argument retrain_argument() {
  return {"--retrain", "", "Train anew the finished runs that this release computes differently"};
}

std::vector<Argument> training_arguments() {
  return {{"--threads", "N", "Threads per rank (default: its share of the host's CPUs)"},
          {"--expect-ranks", "N", "Refuse to start unless the MPI world has so many ranks"},
          retry_argument(),
          retrain_argument()};
}

SweepSource source_of(const Invocation& given) {
  read_trust(given);
  return load_sweep_source(given.text("SWEEP"), given.all("--set"));
}

TaskGraph read_graph(const Invocation& given, SweepSource source, bool gpus_have_bf16) {
  const SweepHeading heading = read_heading(source);
  const SweepFolder folder(given.text("--out", "results/" + path_component(heading.name)));
  const Config current = current_defaults(gpus_have_bf16 && !heading.cpu_only);
  source.defaults = folder.defaults().value_or(current);
  Sweep sweep = keep_tuning_seed(read_sweep(source), folder);
  if (const auto notice = newer_defaults_notice(sweep, current);
      notice && find_launch().value_or(Launch()).rank == 0) {
    say(*notice);
  }
  TaskGraph all = list_tasks(std::move(sweep), folder);
  all.retune = given.has("--retune");
  if (!given.has("--only")) {
    return all;
  }
  Tasks matched = match_tasks(all.stored, given.text("--only"));
  return select(std::move(all), std::move(matched));
}

int run_sweep(const Invocation& given, const std::function<SweepSource()>& source) {
  std::map<std::string, std::string> awaiting_tuning;
  const auto begin = [&](const Plan& plan) {
    reject_queued_jobs_of_format_1(plan.folder);
    awaiting_tuning = adopt_plan(plan, given.has("--retrain"));
    if (given.has("--retry-failed")) {
      reset_crash_counts(plan);
    }
  };
  const auto end = [&](const Plan& plan, bool cut_short) {
    if (!cut_short) {
      report_changed_choices(plan, awaiting_tuning);
    }
    end_sweep(plan, cut_short);
  };
  return run_job({.expected_ranks =
                      static_cast<int>(given.integer("--expect-ranks", 0, Range::between(1, 1e6))),
                  .threads = given.threads(),
                  .read = [&](bool bf16) { return read_graph(given, source(), bf16); },
                  .begin = begin,
                  .end = end});
}

}  // namespace posweep
