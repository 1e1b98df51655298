#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "launch/cli/commands/sweep_arguments.h"
#include "launch/sweep/gpu_estimate.h"
#include "launch/sweep/superseded.h"
#include "support/progress.h"
#include "support/text.h"

namespace posweep {
namespace {

enum class PlannedAction : std::uint8_t { reused, evaluated_again, reused_if_chosen, trained };

bool is_trained(const ListedRun& run, const RunView& view) {
  return view.finished() || (!view.blocked && view.state.step >= run.size.steps);
}

/// Whether the folder has this undecided seed at one of its listed learning rates.
bool is_trained_at_a_listed_rate(const Plan& plan, ListedRun run, RunTracker& tracker) {
  const SearchSpace& space = run.cell->space;
  return std::ranges::any_of(space.search().rates, [&](double rate) {
    const ResolvedRuns resolved =
        plan.resolve(run.task.cell,
                     {.overrides = space.overrides_of({rate}), .ids = {{run.seed, run.parent_id}}});
    run.id = resolved.ids.empty() ? "" : resolved.ids[0].id;
    return is_trained(run, tracker.view(run));
  });
}

PlannedAction action_for(const Plan& plan, const CurrentRun& row, RunTracker& tracker) {
  if (row.view.settled()) {
    return PlannedAction::reused;
  }
  if (!row.run.overrides && plan.folder.exists() &&
      is_trained_at_a_listed_rate(plan, row.run, tracker)) {
    return PlannedAction::reused_if_chosen;
  }
  return is_trained(row.run, row.view) ? PlannedAction::evaluated_again : PlannedAction::trained;
}

std::string describe(PlannedAction action, const RunView& view) {
  constexpr std::array kNames = {"reused", "evaluated again", "reused if its rate wins", "new"};
  if (view.blocked) {
    return "failed";
  }
  return action == PlannedAction::trained && view.state.step > 0
             ? fmt::format("resumes at {}", view.state.step)
             : kNames.at(static_cast<std::size_t>(action));
}

std::string flops_text(double flops) { return fmt::format("{:.2e}", flops); }

struct Totals {
  std::map<PlannedAction, int> runs;
  CostRange count;
  CostRange flops;
  CostRange flops_left;
  CostRange tuning_flops;
  double flops_at_stake = 0;  // of those that are reused if chosen
  double memory = 0;
  CostRange disk;

  void add(const CostedRun& run, PlannedAction action, const RunCost& cost) {
    runs[action] += run.certain ? 1 : 0;
    count.add(1, run.certain);
    flops.add(run.flops, run.certain);
    tuning_flops.add(run.row.run.task.is_trial() ? run.flops : 0, run.certain);
    flops_left.add(run.flops_left, run.certain);
    flops_at_stake += action == PlannedAction::reused_if_chosen ? run.flops : 0;
    memory = std::max(memory, cost.memory_bytes);
    disk.add(run.flops > 0 ? cost.finished_bytes : 0, run.certain);
  }

  /// "2 reused, 1 evaluated again, 0 to train"
  std::string count_actions() {
    std::string text = fmt::format("{} reused, ", runs[PlannedAction::reused]);
    for (const PlannedAction action :
         {PlannedAction::evaluated_again, PlannedAction::reused_if_chosen}) {
      text += runs[action] == 0 ? "" : fmt::format("{} {}, ", runs[action], describe(action, {}));
    }
    return text + fmt::format("{} to train", runs[PlannedAction::trained]);
  }
};

void print_uncounted(const Plan& plan, bool measured, bool knows_card) {
  std::set<std::string> slow;
  bool float32 = false;
  for (const std::size_t cell : plan.selected_cells()) {
    const RunSpec& spec = plan.sweep.cells[cell].spec;
    float32 = float32 || spec.train.precision == Precision::float32;
    if (spec.encoding_works_on_blocks) {
      slow.insert(plan.sweep.cells[cell].name.encoding);
    }
  }
  fmt::print(
      "these hours count training's matrix products at each encoding's speed, and leave out:\n"
      "  evaluation, whose work grows with each window's length over eval.stride\n");
  if (std::ranges::any_of(plan.stored.cells, &CellPlan::timed)) {
    fmt::print(
        "  that a run takes train.minutes: until it is timed, its size is that of the timing "
        "run\n");
  }
  if (float32 && !knows_card) {
    fmt::print("  that a GPU sustains far less in float32 than in bf16 (train.precision)\n");
  }
  if (!slow.empty() && !measured) {
    fmt::print("  that on a GPU these are slower than the speeds of a CPU say (see --speeds): {}\n",
               join({slow.begin(), slow.end()}, ", "));
  }
}

void print_data(const Plan& plan) {
  for (std::size_t i = 0; i < plan.data.size(); ++i) {
    const DatasetFacts& facts = plan.data[i].facts;
    fmt::print("{}: {}{} training tokens, a vocabulary of {}{}\n",
               plan.sweep.names.levels[Axis::dataset][i], facts.fingerprint ? "" : "about ",
               human_count(static_cast<double>(facts.train_tokens)), facts.vocabulary_size,
               facts.bytes_to_prepare == 0
                   ? ""
                   : fmt::format("; preparing it takes {} of disk",
                                 human_bytes(static_cast<double>(facts.bytes_to_prepare))));
  }
}

void print_superseded(const Plan& plan, RunTracker& tracker) {
  std::map<std::string, std::string> folders = plan.folder.find_run_folders();
  std::erase_if(folders, [&](const auto& entry) {  // nothing was trained there
    return !std::filesystem::exists(plan.folder.path() / entry.second / "config.json");
  });
  const std::vector<SupersededRun> superseded = find_superseded(plan, tracker, folders);
  for (const SupersededRun& run : superseded) {
    fmt::print("superseded: {}\n", run.folder);
  }
  for (const std::string& line : summarise(superseded)) {
    fmt::print("{}\n", line);
  }
}

void print_run_as_json(const CostedRun& run, const RunCost& cost) {
  Config line = describe_run(run.row);
  line.set("params", Config::integer(run.row.run.size.params));
  line.set("tokens", Config::integer(run.row.run.cell->inherited_tokens + cost.tokens));
  line.set("flops", Config::number(run.flops));
  line.set("certain", Config::flag(run.certain));
  line.set("relative_speed", Config::number(1 / run.slowdown));
  line.set("memory_bytes", Config::number(cost.memory_bytes));
  line.set("disk_bytes", Config::number(cost.finished_bytes));
  fmt::print("{}\n", line.canonical());
}

void print_by_size(const Plan& plan, const std::vector<CostedRun>& runs) {
  std::vector<std::vector<std::string>> table = {
      {"size", "runs", "FLOPs", "GPU-hours left", "core-hours left"}};
  for (const std::string& size : plan.sweep.names.levels[Axis::size]) {
    const std::vector<CostedRun> own = of_size(runs, size);
    Totals totals;
    for (const CostedRun& run : own) {
      totals.add(run, PlannedAction::trained, {});
    }
    table.push_back({size, range_text(totals.count, [](double n) { return fmt::to_string(n); }),
                     range_text(totals.flops, flops_text),
                     range_text(gpu_hours_left(own), human_count),
                     range_text(hours_left(own, kCoreGflops * 1e9), human_count)});
  }
  if (table.size() > 2) {
    fmt::print("{}\n", text_table(table));
  }
}

/// Those that are certain. One that is reused if its rate wins is then left to cost nothing.
Totals print_runs(const Plan& plan, std::vector<CostedRun>& runs, const std::vector<RunCost>& costs,
                  RunTracker& tracker) {
  const RunNamer namer(plan.stored);
  std::vector<std::vector<std::string>> table = {namer.header()};
  table[0].insert(table[0].end(), {"run_id", "state"});
  const auto text_columns = static_cast<int>(table[0].size());
  table[0].insert(table[0].end(),
                  {"params", "tokens", "epochs", "FLOPs", "GPU-hours", "memory", "disk"});
  Totals totals;
  for (CostedRun& costed : runs) {
    const ListedRun& run = costed.row.run;
    const RunCost& cost = costs[run.task.cell];
    const PlannedAction action =
        costed.certain ? action_for(plan, costed.row, tracker) : PlannedAction::trained;
    costed.flops_left = action == PlannedAction::trained ? costed.flops_left : 0;
    totals.add(costed, action, cost);
    if (costed.certain) {
      const auto tokens = static_cast<double>(run.cell->inherited_tokens + cost.tokens);
      std::vector<std::string>& cells = table.emplace_back(namer.cells(run));
      cells.insert(cells.end(),
                   {run.id, describe(action, costed.row.view),
                    human_count(static_cast<double>(run.size.params)), human_count(tokens),
                    human_count(tokens / static_cast<double>(run.cell->train_tokens)),
                    flops_text(costed.flops),
                    human_count(costed.flops * costed.slowdown / (costed.gpu_rate * 3600)),
                    human_bytes(cost.memory_bytes), human_bytes(cost.finished_bytes)});
    }
  }
  fmt::print("{}\n", text_table(table, text_columns));
  return totals;
}

const GpuModel* gpu_of(const Invocation& given) {
  const GpuModel* gpu = find_gpu_model(given.text("--gpu"));
  if (given.has("--gpu") && gpu == nullptr) {
    throw InputError({"--gpu"},
                     fmt::format("{} is not among the cards that posweep knows: {}",
                                 quote(given.text("--gpu")), join(gpu_model_names(), ", ")));
  }
  return gpu;
}

int print_plan(const Invocation& given) {
  const GpuModel* gpu = gpu_of(given);
  const double tflops = given.number("--tflops", kDefaultTflops, Range::above(0));
  const int threads = given.threads(1);
  const Speeds speeds = given.has("--speeds") ? read_speeds(given.text("--speeds")) : Speeds();
  TaskGraph graph = read_graph(given, source_of(given),
                               gpu != nullptr ? gpu->bf16_tflops > 0 : has_gpu_with_bf16(0));
  graph.folder.check_usable();
  const Plan plan = fit_to_folder(inspect(std::move(graph)));

  RunTracker tracker = plan.preview();
  std::vector<CostedRun> runs = cost_runs(plan, tracker, speeds);
  const bool by_data_sheet = gpu != nullptr && !given.has("--tflops");
  if (by_data_sheet) {
    assume_gpu(*gpu, plan, runs);
  } else {
    std::ranges::for_each(runs, [&](CostedRun& run) { run.gpu_rate = tflops * 1e12; });
  }
  std::vector<CurrentRun> rows;
  std::ranges::transform(runs, std::back_inserter(rows), &CostedRun::row);
  std::vector<std::string> warnings = plan.warnings;
  std::ranges::move(reuse_warnings(rows, tracker.decisions()), std::back_inserter(warnings));
  std::vector<RunCost> costs;
  costs.reserve(plan.sweep.cells.size());
  for (const SweepCell& cell : plan.sweep.cells) {
    costs.push_back(run_cost(cell.spec, plan.data[cell.dataset].facts.vocabulary_size, threads));
  }
  if (given.has("--json")) {
    for (const CostedRun& run : runs) {
      print_run_as_json(run, costs[run.row.run.task.cell]);
    }
    std::ranges::for_each(warnings, warn);
    return kExitDone;
  }
  Totals totals = print_runs(plan, runs, costs, tracker);
  print_by_size(plan, runs);
  if (gpu != nullptr) {
    fmt::print("{}\n", gpu_estimate(*gpu, plan, runs));
  }
  print_data(plan);
  fmt::print("{} runs: {}, in {}\n", totals.count.least, totals.count_actions(),
             plan.folder.path().string());
  if (totals.count.most > totals.count.least) {
    fmt::print("and up to {} more, where results call for further tuning or seeds\n",
               totals.count.most - totals.count.least);
  }
  fmt::print("{} FLOPs, of which {} are left: {} GPU-hours {}\n",
             range_text(totals.flops, flops_text), range_text(totals.flops_left, flops_text),
             range_text(gpu_hours_left(runs), human_count),
             by_data_sheet ? fmt::format("on the {}", gpu->name)
                           : fmt::format("if a GPU sustains {:g} TFLOP/s", tflops));
  if (totals.tuning_flops.most > 0) {
    fmt::print("{} of those FLOPs are for tuning\n", range_text(totals.tuning_flops, flops_text));
  }
  if (totals.flops_at_stake > 0) {
    fmt::print("and up to {:.2e} more if tuning now chooses other rates\n", totals.flops_at_stake);
  }
  fmt::print("without a GPU, {} core-hours if a core sustains {:g} GFLOP/s\n",
             range_text(hours_left(runs, kCoreGflops * 1e9), human_count), kCoreGflops);
  print_uncounted(plan, !speeds.empty(), by_data_sheet);
  fmt::print("up to {} of memory per CPU rank with --threads {}; {} of disk when finished\n",
             human_bytes(totals.memory), threads, range_text(totals.disk, human_bytes));
  print_superseded(plan, tracker);
  for (const std::string& caveat : plan_caveats(plan)) {
    fmt::print("{}\n", caveat);
  }
  flush_output();
  std::ranges::for_each(warnings, warn);
  return kExitDone;
}

}  // namespace

Command plan_command() {
  return {
      .name = "plan",
      .summary = "Check a sweep and list its runs with their costs; writes nothing",
      .arguments = sweep_arguments(
          /*with_file=*/true,
          {{"--gpu", "CARD", "Estimate memory, micro-batch and days on this card, as in h100"},
           {"--tflops", "RATE",
            fmt::format("What a GPU sustains, for GPU-hours (default: {})", kDefaultTflops)},
           {"--speeds", "FILE", "Each encoding's speed, from `posweep bench --encodings --json`"},
           {"--threads", "N", "Threads per rank, for the memory (default: 1)"},
           {"--json", "", "Print a line of JSON per run"}}),
      .run = print_plan};
}

}  // namespace posweep
