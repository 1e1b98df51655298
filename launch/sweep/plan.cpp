#include "launch/sweep/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/report.h"
#include "launch/folder/run_config.h"
#include "support/text.h"
#include "trainer/device/choice.h"
#include "trainer/run/position_ids.h"
#include "trainer/run/run.h"

namespace posweep {
namespace {

void add_runs_of_cell(const Sweep& sweep, std::size_t index, RunList& runs) {
  const SweepCell& cell = sweep.cells[index];
  ListedRun run{.dataset = sweep.names.levels[Axis::dataset][cell.dataset],
                .seq_len = cell.spec.seq_len,
                .size = cell.size,
                .budget = cell.budget,
                .encoding = cell.encoding,
                .cell = index,
                .batch_tokens = cell.spec.train.batch_tokens};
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

std::string describe_cell(const ListedRun& run) {
  return fmt::format("{} at size {} ({}, length {}, {})", quote(run.encoding), quote(run.size),
                     run.dataset, run.seq_len, run.budget);
}

std::vector<analysis::PlannedCell> planned_cells(const Plan& plan) {
  std::vector<analysis::PlannedCell> cells(plan.sweep.cells.size());
  for (const ListedRun& run : plan.runs) {
    cells[run.cell] = {.levels = {{run.size, std::to_string(run.seq_len), run.dataset, run.budget}},
                       .encoding = run.encoding,
                       .params = static_cast<double>(run.params),
                       .seeds = plan.cell_of(run).seeds.size()};
  }
  return cells;
}

/// For the first cell whose validation curve takes more work than its training, if that matters.
std::optional<std::string> costly_curve_warning(const Plan& plan) {
  constexpr double kNegligibleTokens = 1e7;
  constexpr double kPassesPerStep = 3;  // a backward pass costs two forward ones
  for (const ListedRun& run : plan.runs) {
    const SweepCell& cell = plan.cell_of(run);
    const EvalOptions& eval = cell.spec.eval;
    std::int64_t per_point = plan.data[cell.dataset].facts.valid_tokens;
    for (const std::int64_t limit : {eval.max_tokens, eval.curve_tokens}) {
      per_point = limit > 0 ? std::min(per_point, limit) : per_point;
    }
    const std::int64_t points = run.steps / eval.steps_between_points(run.steps);
    const double scored = static_cast<double>(points) * static_cast<double>(per_point);
    const auto trained = static_cast<double>(plan.costs[run.cell].tokens);
    if (scored > std::max(kNegligibleTokens, kPassesPerStep * trained)) {
      return fmt::format(
          "{} trains on {} tokens but scores {} for its curve, which takes longer; set "
          "eval.curve_tokens or eval.max_tokens",
          describe_cell(run), human_count(trained), human_count(scored));
    }
  }
  return std::nullopt;
}

}  // namespace

Plan::Plan(Sweep read, const EncodingTable& table)
    : sweep(std::move(read)), encodings(table), data(sweep.datasets.size()) {
  for (std::size_t cell = 0; cell < sweep.cells.size(); ++cell) {
    add_runs_of_cell(sweep, cell, runs);
  }
  wanted.assign(runs.size(), true);
}

void Plan::narrow(const std::vector<bool>& keep) {
  std::set<std::size_t> to_tune;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    wanted[i] = wanted[i] && keep[i];
    if (wanted[i] && runs[i].role == RunRole::candidate) {
      to_tune.insert(runs[i].cell);
    }
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    wanted[i] = wanted[i] || (runs[i].role == RunRole::tuning && to_tune.contains(runs[i].cell));
  }
}

RunSpec Plan::spec_of(const ListedRun& run) const {
  return posweep::spec_of(cell_of(run), run.seed, run.lr, encodings);
}

Config Plan::config_of(const ListedRun& run, const RunSpec& spec) const {
  const std::size_t dataset = cell_of(run).dataset;
  return run_config(run, spec, sweep.datasets[dataset]->resolved(),
                    data[dataset].facts.fingerprint.value_or(""));
}

void Plan::inspect() {
  for (std::size_t i = 0; i < data.size(); ++i) {
    data[i].facts = sweep.datasets[i]->inspect(sweep.longest_length);
    if (data[i].facts.fingerprint && data[i].facts.bytes_to_prepare == 0) {
      data[i].dataset = sweep.datasets[i]->prepare(sweep.longest_length, 1);
    }
  }
  identify_runs();
}

void Plan::open_data(int threads) {
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::size_t index = cell_of(runs[i]).dataset;
    if (wanted[i] && data[index].dataset == nullptr) {
      const auto dataset = sweep.datasets[index]->prepare(sweep.longest_length, threads);
      data[index] = {.facts = {.vocabulary_size = dataset->vocabulary_size(),
                               .train_tokens = dataset->token_count(Split::train),
                               .valid_tokens = dataset->token_count(Split::valid),
                               .fingerprint = dataset->fingerprint()},
                     .dataset = dataset};
    }
  }
}

void Plan::prepare(int threads) {
  const auto unprepared = [&] { return std::ranges::count(data, nullptr, &PlannedData::dataset); };
  const auto before = unprepared();
  open_data(threads);
  if (unprepared() != before) {
    identify_runs();
  }
}

void Plan::identify_runs() {
  check_cells();
  costs.clear();
  for (const SweepCell& cell : sweep.cells) {
    costs.push_back(run_cost(cell.spec, data[cell.dataset].facts.vocabulary_size, encodings));
  }
  std::map<std::string, const ListedRun*> first_with_id;
  std::map<std::size_t, std::string> twins;  // by cell
  for (ListedRun& run : runs) {
    const SweepCell& cell = cell_of(run);
    const auto& [facts, dataset] = data[cell.dataset];
    const RunSpec spec = spec_of(run);
    const std::string id = run_id(spec, facts.fingerprint.value_or(run.dataset));
    run.id = facts.fingerprint ? id : "";
    run.evaluation_key = dataset == nullptr ? "" : evaluation_key(spec, *dataset);
    run.params = costs[run.cell].params;
    run.non_embedding_params = costs[run.cell].non_embedding_params;
    run.steps = costs[run.cell].steps;
    run.flops_per_token = costs[run.cell].flops_per_token;
    run.train_tokens = facts.train_tokens;

    const ListedRun& first = *first_with_id.emplace(id, &run).first->second;
    if (&first == &run) {
      continue;
    }
    const std::string pair =
        fmt::format("{} has the same weights as {}", describe_cell(run), describe_cell(first));
    const bool keys_known = !run.evaluation_key.empty() && !first.evaluation_key.empty();
    if ((keys_known && run.evaluation_key != first.evaluation_key) ||
        spec.resolved.at("eval").canonical() !=
            cell_of(first).spec.resolved.at("eval").canonical()) {
      throw InputError(cell.where, pair +
                                       ", so they are one run, which cannot have two "
                                       "evaluations; put them in two sweeps, each with its --out");
    }
    twins.emplace(run.cell, pair);
  }

  warnings.clear();
  if (!twins.empty()) {
    warnings.push_back(fmt::format(
        "{}, so it is trained once and listed twice{}", twins.begin()->second,
        twins.size() > 1 ? fmt::format(", as are {} more cells", twins.size() - 1) : ""));
  }
  if (const auto weak = headline_warning(planned_cells(*this), sweep.report)) {
    warnings.push_back(*weak);
  }
  if (const auto costly = costly_curve_warning(*this)) {
    warnings.push_back(*costly);
  }
}

std::vector<const ListedRun*> Plan::wanted_cells() const {
  std::set<std::size_t> seen;
  std::vector<const ListedRun*> firsts;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (wanted[i] && seen.insert(runs[i].cell).second) {
      firsts.push_back(&runs[i]);
    }
  }
  return firsts;
}

void Plan::check_cells() const {
  for (const ListedRun* run : wanted_cells()) {
    const SweepCell& cell = cell_of(*run);
    try {
      if (const auto& dataset = data[cell.dataset].dataset) {
        check_runnable(cell.spec, *dataset);
      } else {
        check_position_ids(cell.spec, nullptr);
      }
    } catch (const InputError& error) {
      throw InputError({cell.where.file},
                       fmt::format("{} (for {})", error.what(), describe_cell(*run)));
    }
  }
}

void Plan::check_rank(const Resources& resources) const {
  for (const ListedRun* run : wanted_cells()) {
    check_device(cell_of(*run).spec.device_request(), resources);
    if (run_id(spec_of(*run), data[cell_of(*run).dataset].dataset->fingerprint()) != run->id) {
      throw InputError(
          "the ranks see different sweep files or data; keep both on a shared file system");
    }
  }
}

}  // namespace posweep
