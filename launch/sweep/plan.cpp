#include "launch/sweep/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/verdicts/comparisons.h"
#include "datasets/bigram.h"
#include "datasets/task.h"
#include "launch/folder/run_config.h"
#include "launch/folder/stored_plan.h"
#include "launch/sweep/tuned_keys.h"
#include "launch/sweep/tuning.h"
#include "trainer/optim/schedule.h"
#include "trainer/run/continuation.h"
#include "trainer/run/position_ids.h"
#include "trainer/run/run.h"

namespace posweep {
namespace {

void check_cells(const Plan& plan) {
  for (const std::size_t index : plan.selected_cells()) {
    const SweepCell& cell = plan.sweep.cells[index];
    const auto& [facts, dataset] = plan.data_of(index);
    try {
      if (dataset) {
        check_runnable(cell.spec, *dataset);
      } else {
        check_position_ids(cell.spec, nullptr);
      }
      if (cell.parent) {
        check_continuation(plan.sweep.cells[*cell.parent].spec, facts.vocabulary_size, cell.spec,
                           facts.vocabulary_size);
      }
      if (!cell.spec.pretrained.empty()) {
        const Pretrained& model = *cell.pretrained;
        if (dataset) {
          model.check_tokenizer(dataset->tokenizer().get());
        }
        // Without a tokenizer nothing tells that the last ids are padding.
        if (dataset && !model.tokenizer && facts.vocabulary_size != model.vocabulary_size) {
          throw InputError(
              fmt::format("{} has no tokenizer and {} ids, but the dataset has {}; set its "
                          "tokenizer and vocabulary_size",
                          model.name, model.vocabulary_size, facts.vocabulary_size));
        }
        check_continuation(model.spec, model.vocabulary_size, cell.spec,
                           dataset ? facts.vocabulary_size : model.vocabulary_size);
      }
    } catch (const InputError& error) {
      throw InputError({cell.where.file},
                       fmt::format("{} (for {})", error.what(), describe_cell(cell.name)));
    }
  }
}

/// A cell that its folder has already begun may be finished under a mask that does nothing.
void check_masks(const Plan& plan) {
  for (const std::size_t index : plan.selected_cells()) {
    const SweepCell& cell = plan.sweep.cells[index];
    const std::string& key = plan.stored.cells[index].key;  // empty until the data is prepared
    try {
      check_document_mask(cell.spec, plan.sweep.datasets[cell.dataset]->resolved(),
                          plan.data_of(index).dataset.get());
    } catch (const InputError& error) {
      const std::vector<CellPlan> begun = open_plan_if_whole(plan.folder).plan.cells;
      if (key.empty() ? begun.empty() : std::ranges::count(begun, key, &CellPlan::key) == 0) {
        throw InputError({cell.where.file},
                         fmt::format("{} (for {})", error.what(), describe_cell(cell.name)));
      }
    }
  }
}

RunSize size_of(const RunSpec& spec, const RunCost& cost) {
  return {cost.params, cost.non_embedding_params, cost.steps, spec.train.batch_tokens,
          cost.flops_per_token};
}

/// Fills in what follows from the data. The cells before this one are done.
void complete_cell(Plan& plan, std::size_t index) {
  const RunSpec& spec = plan.sweep.cells[index].spec;
  const auto& [facts, dataset] = plan.data_of(index);
  const RunCost& cost =
      plan.costs.emplace_back(run_cost(spec, facts.vocabulary_size, 1, dataset.get()));
  CellPlan& cell = plan.stored.cells[index];
  const CellPlan* parent = cell.parent ? &plan.stored.cells[*cell.parent] : nullptr;
  cell.runs = {.size = size_of(spec, cost)};
  cell.folder_name = cell.name;
  cell.folder_shows_lr = !cell.space.empty();
  cell.train_tokens = facts.train_tokens;
  if (cell.parent) {
    cell.inherited_tokens =
        parent->inherited_tokens + (cell.copy.empty() ? plan.costs[*cell.parent].tokens : 0);
  }
  cell.decay_start = decay_start(spec.train, cost.steps);
  cell.evaluation_key = dataset ? evaluation_key(spec, *dataset) : "";
  cell.loss_key = dataset ? loss_key(spec, *dataset) : "";
  cell.key = cell_key(plan.stored, index, std::bind_front(&Plan::resolve, &plan));
  if (cell.awaits_choice() || (cell.parent && parent->runs.ids.empty())) {
    return;  // its ids wait for a choice, and go into decisions/
  }
  for (const std::int64_t seed : cell.seeds) {
    cell.runs.ids.push_back(
        {seed, cell.parent ? std::ranges::find(parent->runs.ids, seed, &SeedId::seed)->id : ""});
  }
  cell.runs = plan.resolve(index, cell.runs);
}

void add_bigram_losses(Plan& plan) {
  // Data that has left the cache keeps the losses that the folder lists.
  std::map<std::string, std::optional<double>> stored;
  if (std::ranges::any_of(plan.data, [](const PlannedData& data) {
        return data.dataset == nullptr && data.facts.fingerprint;
      })) {
    for (const CellPlan& cell : open_plan_if_whole(plan.folder).plan.cells) {
      stored[cell.key] = cell.bigram_loss;
    }
  }
  std::map<std::pair<std::size_t, std::int64_t>, double> known;
  for (std::size_t index = 0; const SweepCell& cell : plan.sweep.cells) {
    CellPlan& planned = plan.stored.cells[index++];
    const Dataset* dataset = plan.data[cell.dataset].dataset.get();
    if (dataset == nullptr) {
      planned.bigram_loss = stored[planned.key];
    } else if (dynamic_cast<const TaskDataset*>(dataset) == nullptr &&
               cell.spec.train.objective == Objective::causal) {
      const auto [loss, fresh] = known.try_emplace({cell.dataset, cell.spec.eval.max_tokens});
      loss->second = fresh ? bigram_loss(*dataset, cell.spec.eval.max_tokens) : loss->second;
      planned.bigram_loss = std::isnan(loss->second) ? std::nullopt : std::optional(loss->second);
    }
  }
}

/// Only the cells at the headline's ends, and their parents, can get further seeds or tuning.
void mark_headline_ends(Plan& plan) {
  std::vector<CellPlan>& cells = plan.stored.cells;
  if (std::ranges::all_of(cells, [](const CellPlan& cell) {
        return cell.interims.empty() && !cell.space.is_bayesian();
      })) {
    return;
  }
  const analysis::Results results = analysis::planned_results(planned_cells(plan));
  const analysis::HeadlineSlice headline_slice =
      choose_headline_slice(results, plan.sweep.report.headline);
  for (const analysis::Run& run : results.runs()) {
    CellPlan& cell = cells.at(std::stoul(run.cell_id));
    cell.at_first_end = run.grid_point == (headline_slice.headline ? headline_slice.headline->from
                                                                   : headline_slice.grid_point());
    cell.at_last_end = run.grid_point == headline_slice.grid_point();
  }
  plan.stored.report = plan.sweep.report.resolved;
  plan.stored.report.erase("headline");
  plan.stored.report.erase("forecast");
  const bool may_reverse = headline_slice.headline && results.encodings().size() > 1;
  std::vector<bool> continued(cells.size());  // by a cell that may add seeds
  std::vector<bool> has_child(cells.size());
  for (std::size_t index = cells.size(); index-- > 0;) {  // children come after their parents
    CellPlan& cell = cells[index];
    const bool at_an_end = cell.at_first_end || cell.at_last_end;
    cell.may_add_seeds = !cell.interims.empty() && (continued[index] || at_an_end) &&
                         (may_reverse || !cell.seeds_only_confirm);
    // New values for one stage would take the other stage's finished runs out of the tables.
    cell.may_be_challenged =
        may_reverse && at_an_end && cell.space.is_bayesian() && !cell.parent && !has_child[index];
    if (cell.parent) {
      continued[*cell.parent] = continued[*cell.parent] || cell.may_add_seeds;
      has_child[*cell.parent] = true;
    }
  }
}

std::vector<double> learning_rates(const CellPlan& cell) {
  return cell.lr ? std::vector{*cell.lr} : cell.space.search().rates;
}

/// Gives cells with the same settings under two names one folder. Returns a sentence for each.
std::vector<std::string> find_duplicates(Plan& plan) {
  std::map<std::string, std::vector<std::size_t>> by_settings;
  std::vector<std::size_t> originals;  // by cell
  std::vector<std::string> sentences;
  for (std::size_t index = 0; index < plan.sweep.cells.size(); ++index) {
    const SweepCell& cell = plan.sweep.cells[index];
    const auto& [facts, dataset] = plan.data_of(index);
    Config identity = with_overrides(cell.spec.identity, {{kLearningRateKey, 1}});
    identity.erase("seed");
    for (const TunedKey& tuned : cell.space.keys) {  // Its settings have no trace of these.
      if (tuned.automatic && tuned.key != kLearningRateKey) {
        identity.set(tuned.key, Config::text("auto"));
      }
    }
    auto& alike =
        by_settings[fmt::format("{} {} {} {}", identity.canonical(), cell.copy,
                                facts.fingerprint.value_or(cell.name.levels[Axis::dataset]),
                                cell.parent ? std::to_string(originals[*cell.parent]) : "")];
    const auto first = std::ranges::find_if(alike, [&](std::size_t other) {
      const auto share = [](const auto& a, const auto& b) {
        return std::ranges::find_first_of(a, b) != a.end();
      };
      const SweepCell& theirs = plan.sweep.cells[other];
      return share(cell.seeds, theirs.seeds) && share(learning_rates(cell), learning_rates(theirs));
    });
    originals.push_back(first == alike.end() ? index : *first);
    if (first == alike.end()) {
      alike.push_back(index);
      continue;
    }
    const SweepCell& original = plan.sweep.cells[*first];
    plan.stored.cells[index].folder_name = original.name;
    plan.stored.cells[index].folder_shows_lr = !original.space.empty();
    sentences.push_back(fmt::format("{} has the same weights as {}", describe_cell(cell.name),
                                    describe_cell(original.name)));
    const auto& other = plan.data[original.dataset].dataset;
    if ((dataset && other &&
         evaluation_key(cell.spec, *dataset) != evaluation_key(original.spec, *other)) ||
        cell.spec.resolved.at("eval").canonical() !=
            original.spec.resolved.at("eval").canonical()) {
      throw InputError(cell.where, sentences.back() +
                                       ", so they are one run, which cannot have two "
                                       "evaluations; put them in two sweeps, each with its --out");
    }
  }
  return sentences;
}

Plan identify(TaskGraph graph, std::vector<PlannedData> data) {
  Plan plan{std::move(graph), std::move(data)};
  plan.preview_log = DecisionLog(plan.folder.path());
  check_cells(plan);
  check_measure(plan);
  for (std::size_t index = 0; index < plan.sweep.cells.size(); ++index) {
    complete_cell(plan, index);
  }
  check_masks(plan);
  add_bigram_losses(plan);
  mark_headline_ends(plan);
  if (const std::vector<std::string> duplicates = find_duplicates(plan); !duplicates.empty()) {
    plan.warnings.push_back(fmt::format(
        "{}, so it is trained once and listed twice{}", duplicates.front(),
        duplicates.size() > 1 ? fmt::format(", as are {} more cells", duplicates.size() - 1) : ""));
  }
  std::ranges::move(plan_warnings(plan), std::back_inserter(plan.warnings));
  return plan;
}

}  // namespace

std::set<std::size_t> TaskGraph::selected_cells() const {
  std::set<std::size_t> cells;
  std::ranges::transform(selected, std::inserter(cells, cells.end()), &Task::cell);
  return cells;
}

RunSpec TaskGraph::spec_of(std::size_t cell, const Overrides& overrides, const SeedId& seed) const {
  Config settings = with_overrides(sweep.cells[cell].settings, overrides);
  settings.set("seed", Config::integer(seed.seed));
  if (stored.cells[cell].parent) {
    Config parent = Config::map({{"run_id", Config::text(seed.parent_id)},
                                 {"tokens", Config::integer(stored.cells[cell].inherited_tokens)}});
    if (!stored.cells[cell].copy.empty()) {
      parent.set("copy", Config::text(stored.cells[cell].copy));
    }
    settings.set("parent", parent);
  }
  return read_run_spec(settings);
}

RunSpec TaskGraph::spec_of(const ListedRun& run) const {
  return spec_of(run.task.cell, run.overrides.value_or(Overrides()), {run.seed, run.parent_id});
}

Config Plan::config_of(const ListedRun& run, const RunSpec& spec) const {
  const std::size_t dataset = sweep.cells[run.task.cell].dataset;
  return run_config(run, spec, sweep.datasets[dataset]->resolved(),
                    data[dataset].facts.fingerprint.value_or(""));
}

ResolvedRuns Plan::resolve(std::size_t cell, ResolvedRuns runs) const {
  const auto& [facts, dataset] = data_of(cell);
  // Most cells tune nothing, and have been read already.
  const bool as_read = runs.overrides.empty() && !stored.cells[cell].parent;
  const RunSpec spec = as_read ? sweep.cells[cell].spec : spec_of(cell, runs.overrides, {});
  runs.size = size_of(
      spec, as_read ? costs[cell] : run_cost(spec, facts.vocabulary_size, 1, dataset.get()));
  if (!facts.fingerprint) {
    runs.ids.clear();
    return runs;
  }
  for (SeedId& seed : runs.ids) {
    seed.id = run_id(spec, *facts.fingerprint, seed.seed, seed.parent_id);
  }
  return runs;
}

RunTracker Plan::tracker(Claimant asker) const {
  return {folder,
          stored,
          {.log = DecisionLog(folder.path(), DecisionLog::Mode::write),
           .resolve = std::bind_front(&Plan::resolve, this),
           .asker = std::move(asker)}};
}

RunTracker Plan::preview() const {
  return {folder, stored, {.log = preview_log, .resolve = std::bind_front(&Plan::resolve, this)}};
}

TaskGraph list_tasks(Sweep sweep, SweepFolder folder) {
  FolderPlan stored{.cells = {sweep.cells.begin(), sweep.cells.end()},
                    .defaults = sweep.source.defaults};
  const std::vector<std::int64_t> tuning_seeds = tuning_seeds_of(sweep);
  for (CellPlan& cell : stored.cells) {
    if (cell.awaits_choice()) {
      cell.tuning_seeds = tuning_seeds;
    }
  }
  Tasks tasks = all_tasks(stored);
  return {std::move(sweep), std::move(folder), std::move(stored), std::move(tasks)};
}

TaskGraph select(TaskGraph graph, Tasks tasks) {
  graph.selected = with_prerequisites(graph.stored, std::move(tasks));
  return graph;
}

Plan inspect(TaskGraph graph) {
  std::vector<PlannedData> data;
  for (const auto& source : graph.sweep.datasets) {
    const DatasetFacts facts = source->inspect(graph.sweep.longest_length);
    const bool ready = facts.fingerprint && facts.bytes_to_prepare == 0;
    data.push_back({facts, ready ? source->prepare(graph.sweep.longest_length, 1) : nullptr});
  }
  return identify(std::move(graph), std::move(data));
}

Plan prepare(TaskGraph graph, int threads) {
  Plan plan = inspect(std::move(graph));  // first, since preparing may take hours
  std::vector<PlannedData> data = plan.data;
  bool changed = false;
  for (const std::size_t cell : plan.selected_cells()) {
    if (const std::size_t index = plan.sweep.cells[cell].dataset; data[index].dataset == nullptr) {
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

Plan replace_cells(Plan plan, FolderPlan planned, const std::string& cause) {
  for (const std::size_t index : plan.selected_cells()) {
    const CellPlan& ours = plan.stored.cells[index];
    if (planned.cells.size() != plan.stored.cells.size() || planned.cells[index].key != ours.key ||
        planned.cells[index].seeds != ours.seeds ||
        planned.cells[index].evaluation_key != ours.evaluation_key) {
      throw InputError(fmt::format("{} (for {})", cause, describe_cell(ours.name)));
    }
  }
  plan.stored = std::move(planned);
  plan.selected = with_prerequisites(plan.stored, std::move(plan.selected));
  return plan;
}

}  // namespace posweep
