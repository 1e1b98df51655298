#include "launch/sweep/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "launch/folder/gate.h"
#include "launch/folder/run_config.h"
#include "support/text.h"
#include "trainer/run/position_ids.h"
#include "trainer/run/programs.h"
#include "trainer/run/run.h"

namespace posweep {
namespace {

void add_runs_of_cell(const Sweep& sweep, std::size_t index, RunList& runs) {
  const SweepCell& cell = sweep.cells[index];
  ListedRun run{.name = cell.name, .cell = index, .batch_tokens = cell.spec.train.batch_tokens};
  const auto add = [&](std::int64_t seed, RunRole role) {
    run.seed = seed;
    run.role = role;
    for (const double rate : cell.rates) {
      run.lr = rate;
      runs.push_back(run);
    }
  };
  const bool tuned = cell.rates.size() > 1;
  if (tuned) {
    add(sweep.tuning_seed, RunRole::tuning);
  }
  for (const std::int64_t seed : cell.seeds) {
    add(seed, tuned ? RunRole::candidate : RunRole::plain);
  }
}

void check_cells(const Plan& plan) {
  for (const ListedRun* run : plan.wanted_cells()) {
    const SweepCell& cell = plan.cell_of(*run);
    try {
      if (const auto& dataset = plan.data[cell.dataset].dataset) {
        check_runnable(cell.spec, *dataset);
      } else {
        check_position_ids(cell.spec, nullptr);
      }
    } catch (const InputError& error) {
      throw InputError({cell.where.file},
                       fmt::format("{} (for {})", error.what(), describe_cell(run->name)));
    }
  }
}

Plan identify(RunGraph graph, std::vector<PlannedData> data) {
  Plan plan{std::move(graph), std::move(data)};
  check_cells(plan);
  for (const SweepCell& cell : plan.sweep.cells) {
    const auto& [facts, dataset] = plan.data[cell.dataset];
    plan.costs.push_back(
        run_cost(cell.spec, facts.vocabulary_size, plan.encodings, 1, dataset.get()));
  }
  std::map<std::string, const ListedRun*> first_with_id;
  std::map<std::size_t, std::string> twins;  // by cell
  for (ListedRun& run : plan.runs) {
    const SweepCell& cell = plan.cell_of(run);
    const auto& [facts, dataset] = plan.data[cell.dataset];
    const RunSpec spec = plan.spec_of(run);
    const std::string id = run_id(spec, facts.fingerprint.value_or(run.name.levels[Axis::dataset]));
    run.id = facts.fingerprint ? id : "";
    run.evaluation_key = dataset == nullptr ? "" : evaluation_key(spec, *dataset);
    run.loss_key = dataset == nullptr ? "" : loss_key(spec, *dataset);
    run.program = program_of(spec);
    const RunCost& cost = plan.costs[run.cell];
    run.params = cost.params;
    run.non_embedding_params = cost.non_embedding_params;
    run.steps = cost.steps;
    run.flops_per_token = cost.flops_per_token;
    run.train_tokens = facts.train_tokens;

    const ListedRun& first = *first_with_id.emplace(id, &run).first->second;
    if (&first == &run) {
      continue;
    }
    const std::string pair = fmt::format("{} has the same weights as {}", describe_cell(run.name),
                                         describe_cell(first.name));
    const bool keys_known = !run.evaluation_key.empty() && !first.evaluation_key.empty();
    if ((keys_known && run.evaluation_key != first.evaluation_key) ||
        spec.resolved.at("eval").canonical() !=
            plan.cell_of(first).spec.resolved.at("eval").canonical()) {
      throw InputError(cell.where, pair +
                                       ", so they are one run, which cannot have two "
                                       "evaluations; put them in two sweeps, each with its --out");
    }
    twins.emplace(run.cell, pair);
  }

  if (!twins.empty()) {
    plan.warnings.push_back(fmt::format(
        "{}, so it is trained once and listed twice{}", twins.begin()->second,
        twins.size() > 1 ? fmt::format(", as are {} more cells", twins.size() - 1) : ""));
  }
  std::ranges::move(plan_warnings(plan), std::back_inserter(plan.warnings));
  return plan;
}

}  // namespace

RunSpec RunGraph::spec_of(const ListedRun& run) const {
  const Config own = Config::map({{"seed", Config::integer(run.seed)},
                                  {"train", Config::map({{"lr", Config::number(run.lr)}})}});
  return read_run_spec(cell_of(run).spec.resolved.merged_with(own), encodings);
}

std::vector<const ListedRun*> RunGraph::wanted_cells() const {
  std::vector<const ListedRun*> firsts;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (wanted[i] && (firsts.empty() || firsts.back()->cell != runs[i].cell)) {
      firsts.push_back(&runs[i]);
    }
  }
  return firsts;
}

Config Plan::config_of(const ListedRun& run, const RunSpec& spec) const {
  const std::size_t dataset = cell_of(run).dataset;
  return run_config(run, spec, sweep.datasets[dataset]->resolved(),
                    data[dataset].facts.fingerprint.value_or(""));
}

Sweep keep_tuning_seed(Sweep sweep, const SweepFolder& folder) {
  const auto is_tuned = [](const SweepCell& cell) { return cell.rates.size() > 1; };
  if (sweep.tuning_seed_given || std::ranges::none_of(sweep.cells, is_tuned)) {
    return sweep;
  }
  const RunList listed = folder.runs();
  const auto tuning = std::ranges::find(listed, RunRole::tuning, &ListedRun::role);
  if (tuning == listed.end() || tuning->seed == sweep.tuning_seed) {
    return sweep;
  }
  for (const SweepCell& cell : sweep.cells) {
    if (std::ranges::count(cell.seeds, tuning->seed) > 0) {
      throw InputError(
          {sweep.source.file.where().file},
          fmt::format("seed {} chose the rates in {}, and a run that chose its rate must enter no "
                      "verdict; add another seed instead, or set tuning_seed: {} to tune anew",
                      tuning->seed, folder.path().string(), sweep.tuning_seed));
    }
  }
  sweep.tuning_seed = tuning->seed;
  sweep.source.assignments.push_back(fmt::format("tuning_seed={}", tuning->seed));  // for Slurm
  return sweep;
}

RunGraph list_runs(Sweep sweep, const EncodingTable& encodings, SweepFolder folder) {
  RunList runs;
  for (std::size_t cell = 0; cell < sweep.cells.size(); ++cell) {
    add_runs_of_cell(sweep, cell, runs);
  }
  const std::vector wanted(runs.size(), true);
  return {std::move(sweep), encodings, std::move(folder), with_gates(std::move(runs)), wanted};
}

RunGraph narrow(RunGraph graph, std::vector<bool> keep) {
  // Backwards, so that what a needed run needs is kept too.
  for (std::size_t index = keep.size(); index-- > 0;) {
    for (const std::size_t needed : graph.runs[index].needs()) {
      keep[needed] = keep[needed] || keep[index];
    }
  }
  graph.wanted = std::move(keep);
  return graph;
}

Plan inspect(RunGraph graph) {
  std::vector<PlannedData> data;
  for (const auto& source : graph.sweep.datasets) {
    const DatasetFacts facts = source->inspect(graph.sweep.longest_length);
    const bool ready = facts.fingerprint && facts.bytes_to_prepare == 0;
    data.push_back({facts, ready ? source->prepare(graph.sweep.longest_length, 1) : nullptr});
  }
  return identify(std::move(graph), std::move(data));
}

Plan prepare(RunGraph graph, int threads) {
  Plan plan = inspect(std::move(graph));  // first, since preparing may take hours
  std::vector<PlannedData> data = plan.data;
  bool changed = false;
  for (const ListedRun* run : plan.wanted_cells()) {
    if (const std::size_t index = plan.cell_of(*run).dataset; data[index].dataset == nullptr) {
      const auto dataset = plan.sweep.datasets[index]->prepare(plan.sweep.longest_length, threads);
      data[index] = {.facts = {.vocabulary_size = dataset->vocabulary_size(),
                               .train_tokens = dataset->token_count(Split::train),
                               .valid_tokens = dataset->token_count(Split::valid),
                               .fingerprint = dataset->fingerprint()},
                     .dataset = dataset};
      changed = true;
    }
  }
  return changed ? identify(std::move(plan), std::move(data)) : std::move(plan);
}

Plan place(Plan plan) {
  plan.folder.place(plan.runs);
  return plan;
}

Plan place_like(Plan plan, const RunList& listed, const std::string& cause) {
  for (std::size_t i = 0; i < plan.runs.size(); ++i) {
    ListedRun& run = plan.runs[i];
    if (plan.wanted[i] && (listed.size() != plan.runs.size() || listed[i].id != run.id ||
                           listed[i].evaluation_key != run.evaluation_key)) {
      throw InputError(fmt::format("{} (for {})", cause, describe_cell(run.name)));
    }
    run.folder = plan.wanted[i] ? listed[i].folder : "";
  }
  return plan;
}

}  // namespace posweep
