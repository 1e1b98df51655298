#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "launch/cli/commands/sweep_arguments.h"
#include "launch/schedule/sweep_progress.h"
#include "support/text.h"

namespace posweep {
namespace {

constexpr double kDefaultTflops = 100;
constexpr double kCoreGflops = 50;  // what a small model's steps reach on one recent core

enum class Fate : std::uint8_t { reused, evaluated_again, reused_if_chosen, trained };

bool is_trained(const ListedRun& run, const RunView& view) {
  return view.finished() || (!view.blocked && view.state.step >= run.steps);
}

Fate fate_of(const RunList& runs, const CurrentRun& row, RunTracker& tracker) {
  const ListedRun& run = runs[row.index];
  if (row.view.settled()) {
    return Fate::reused;
  }
  // Such a row stands for its seed at each of the rates.
  for (std::size_t i = 0; !row.rate_known && i < run.needs().size(); ++i) {
    if (is_trained(run, tracker.view(row.index + i))) {
      return Fate::reused_if_chosen;
    }
  }
  return is_trained(run, row.view) ? Fate::evaluated_again : Fate::trained;
}

std::string describe(Fate fate, const RunView& view) {
  constexpr std::array kNames = {"reused", "evaluated again", "reused if its rate wins", "new"};
  if (view.blocked) {
    return "failed";
  }
  return fate == Fate::trained && view.state.step > 0
             ? fmt::format("resumes at {}", view.state.step)
             : kNames.at(static_cast<std::size_t>(fate));
}

struct Totals {
  std::set<std::string> counted;  // ids; two names of one run cost once
  std::map<Fate, int> runs;
  double flops = 0;
  double flops_left = 0;
  double flops_at_stake = 0;  // of those that are reused if chosen
  double memory = 0;
  double disk = 0;

  void add(const ListedRun& run, const CurrentRun& row, Fate fate, const RunCost& cost) {
    ++runs[fate];
    if (!run.id.empty() && !counted.insert(run.id).second) {
      return;
    }
    flops += run.flops();
    const auto steps_left = fate == Fate::trained ? run.steps - row.view.state.step : 0;
    flops_left += run.flops_per_step() * static_cast<double>(steps_left);
    flops_at_stake += fate == Fate::reused_if_chosen ? run.flops() : 0;
    memory = std::max(memory, cost.memory_bytes);
    disk += cost.finished_bytes;
  }

  /// "2 reused, 1 evaluated again, 0 to train"
  std::string count_fates() {
    std::string text = fmt::format("{} reused, ", runs[Fate::reused]);
    for (const Fate fate : {Fate::evaluated_again, Fate::reused_if_chosen}) {
      text += runs[fate] == 0 ? "" : fmt::format("{} {}, ", runs[fate], describe(fate, {}));
    }
    return text + fmt::format("{} to train", runs[Fate::trained]);
  }
};

void print_uncounted(const Plan& plan) {
  std::set<std::string> slow;
  bool float32 = false;
  for (const ListedRun* run : plan.wanted_cells()) {
    const RunSpec& spec = plan.cell_of(*run).spec;
    float32 = float32 || spec.train.precision == Precision::float32;
    if (spec.encoding_works_on_blocks) {
      slow.insert(run->name.encoding);
    }
  }
  fmt::print(
      "these hours count training's matrix products only, and leave out:\n"
      "  evaluation, whose work grows with each window's length over eval.stride\n");
  if (float32) {
    fmt::print("  that a GPU sustains far less in float32 than in bf16 (train.precision)\n");
  }
  if (!slow.empty()) {
    fmt::print("  that these are slower, most of all on a GPU (`posweep bench --encodings`): {}\n",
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

void print_superseded(const Plan& plan) {
  const std::vector<SupersededRun> superseded = find_superseded(plan);
  for (const SupersededRun& run : superseded) {
    fmt::print("superseded: {}\n", run.folder);
  }
  for (const std::string& line : summarise(superseded)) {
    fmt::print("{}\n", line);
  }
}

void print_json(const ListedRun& run, const CurrentRun& row, const RunCost& cost) {
  Config line = describe_run(run, row);
  line.set("params", Config::integer(run.params));
  line.set("tokens", Config::integer(cost.tokens));
  line.set("flops", Config::number(run.flops()));
  line.set("memory_bytes", Config::number(cost.memory_bytes));
  line.set("disk_bytes", Config::number(cost.finished_bytes));
  fmt::print("{}\n", line.canonical());
}

int print_plan(const Invocation& given) {
  const double tflops = given.number("--tflops", kDefaultTflops, Range::above(0));
  const int threads = given.threads(1);
  const auto hours = [&](double flops) { return human_count(flops / (tflops * 1e12 * 3600)); };
  RunGraph graph = read_graph(given, source_of(given));
  graph.folder.check_usable();
  const Plan plan = place(inspect(std::move(graph)));

  const RunNamer namer(plan.runs);
  std::vector<std::vector<std::string>> table = {namer.header()};
  table[0].insert(table[0].end(), {"run_id", "state"});
  const auto text_columns = static_cast<int>(table[0].size());
  table[0].insert(table[0].end(),
                  {"params", "tokens", "epochs", "FLOPs", "GPU-hours", "memory", "disk"});
  RunTracker tracker(plan.folder, plan.runs);
  const std::vector<CurrentRun> rows = wanted_rows(plan, tracker);
  std::vector<std::string> warnings = plan.warnings;
  std::ranges::move(reuse_warnings(plan.runs, rows), std::back_inserter(warnings));
  std::vector<RunCost> costs;
  costs.reserve(plan.sweep.cells.size());
  for (const SweepCell& cell : plan.sweep.cells) {
    costs.push_back(run_cost(cell.spec, plan.data[cell.dataset].facts.vocabulary_size,
                             plan.encodings, threads));
  }
  if (given.has("--json")) {
    for (const CurrentRun& row : rows) {
      print_json(plan.runs[row.index], row, costs[plan.runs[row.index].cell]);
    }
    std::ranges::for_each(warnings, warn);
    return kExitDone;
  }
  Totals totals;
  for (const CurrentRun& row : rows) {
    const ListedRun& run = plan.runs[row.index];
    const RunCost& cost = costs[run.cell];
    const auto tokens = static_cast<double>(cost.tokens);
    const Fate fate = fate_of(plan.runs, row, tracker);
    std::vector<std::string>& cells = table.emplace_back(namer.cells(run, row.rate_known));
    cells.insert(cells.end(), {row.rate_known ? run.id : "", describe(fate, row.view),
                               human_count(static_cast<double>(run.params)), human_count(tokens),
                               human_count(tokens / static_cast<double>(run.train_tokens)),
                               fmt::format("{:.2e}", run.flops()), hours(run.flops()),
                               human_bytes(cost.memory_bytes), human_bytes(cost.finished_bytes)});
    totals.add(run, row, fate, cost);
  }
  fmt::print("{}\n", text_table(table, text_columns));
  print_data(plan);
  fmt::print("{} runs: {}, in {}\n", rows.size(), totals.count_fates(),
             plan.folder.path().string());
  fmt::print(
      "{:.2e} FLOPs, of which {:.2e} are left: {} GPU-hours if a GPU sustains {:g} TFLOP/s\n",
      totals.flops, totals.flops_left, hours(totals.flops_left), tflops);
  if (totals.flops_at_stake > 0) {
    fmt::print("and up to {:.2e} more if tuning now chooses other rates\n", totals.flops_at_stake);
  }
  fmt::print("without a GPU, {} core-hours if a core sustains {:g} GFLOP/s\n",
             human_count(totals.flops_left / (kCoreGflops * 1e9 * 3600)), kCoreGflops);
  print_uncounted(plan);
  fmt::print("up to {} of memory per CPU rank with --threads {}; {} of disk when finished\n",
             human_bytes(totals.memory), threads, human_bytes(totals.disk));
  print_superseded(plan);
  flush_output();
  std::ranges::for_each(warnings, warn);
  return kExitDone;
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .summary = "Check a sweep and list its runs with their costs; writes nothing",
          .arguments = sweep_arguments(
              /*with_file=*/true,
              {{"--tflops", "RATE",
                fmt::format("What a GPU sustains, for GPU-hours (default: {})", kDefaultTflops)},
               {"--threads", "N", "Threads per rank, for the memory (default: 1)"},
               {"--json", "", "Print a line of JSON per run"}}),
          .run = print_plan};
}

}  // namespace posweep
