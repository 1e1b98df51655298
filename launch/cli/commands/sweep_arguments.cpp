#include "launch/cli/commands/sweep_arguments.h"

#include <fmt/format.h>

#include "launch/folder/tables.h"
#include "launch/schedule/folder_watch.h"
#include "support/files.h"

namespace posweep {
namespace {

void end_sweep(const Plan& plan, bool cut_short) {
  const std::filesystem::path& folder = plan.folder.path();
  if (cut_short) {
    rebuild_tables(folder);
  } else if (has_tables(plan)) {
    store_report_options(folder, plan.sweep.name, plan.sweep.report);  // over a later job's
    fmt::print("{}", answer_of_sweep(folder));
  } else {
    rebuild_tables(folder);
    throw InputError(fmt::format(
        "a job with other settings has started on {}, so runs.csv and the tables are now its "
        "sweep's, and there is no answer for this one. This job's runs are kept: run it again "
        "afterwards, or give each sweep its own --out",
        folder.string()));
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
      {"--only", "PATTERN", "Only the runs that match AXIS=GLOB[,AXIS=GLOB], as in size=1m"}};
  if (with_file) {
    arguments.push_back({.name = "SWEEP", .help = "The sweep's YAML file", .required = true});
  }
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

Argument retry_argument() {
  return {"--retry-failed", "", "Try again the runs whose processes died three times"};
}

std::vector<Argument> training_arguments() {
  return {{"--threads", "N", "Threads per rank (default: its share of the host's CPUs)"},
          {"--expect-ranks", "N", "Refuse to start unless the MPI world has so many ranks"},
          retry_argument()};
}

SweepSource source_of(const Invocation& given) {
  return load_sweep_source(given.text("SWEEP"), given.all("--set"));
}

RunGraph read_graph(const Invocation& given, const SweepSource& source) {
  Sweep sweep = read_sweep(source);
  const SweepFolder folder(given.text("--out", "results/" + path_component(sweep.name)));
  RunGraph all = list_runs(keep_tuning_seed(std::move(sweep), folder), folder);
  const auto keep = given.has("--only") ? match_runs(all.runs, given.text("--only")) : all.wanted;
  return narrow(std::move(all), keep);
}

int run_sweep(const Invocation& given, const std::function<SweepSource()>& source) {
  return run_job({.expected_ranks =
                      static_cast<int>(given.integer("--expect-ranks", 0, Range::between(1, 1e6))),
                  .threads = given.threads(),
                  .read = [&] { return read_graph(given, source()); },
                  .begin =
                      [&](const Plan& plan) {
                        adopt_plan(plan);
                        if (given.has("--retry-failed")) {
                          forgive_wanted_runs(plan);
                        }
                      },
                  .end = end_sweep});
}

}  // namespace posweep
