#include "launch/sweep/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/verdicts/comparisons.h"
#include "datasets/bigram.h"
#include "datasets/task.h"
#include "launch/folder/decisions.h"
#include "launch/folder/run_config.h"
#include "launch/sweep/tuning.h"
#include "support/text.h"
#include "support/yaml.h"
#include "trainer/optim/schedule.h"
#include "trainer/run/continuation.h"
#include "trainer/run/position_ids.h"
#include "trainer/run/run.h"

namespace posweep {
namespace {

void add_runs_of_cell(const Sweep& sweep, std::size_t index, RunList& runs) {
  const SweepCell& cell = sweep.cells[index];
  const CellRule& rule = cell.rule;
  const auto add = [&](std::int64_t seed, RunRole role, analysis::Setting setting) {
    runs.push_back({.name = cell.name,
                    .seed = seed,
                    .lr = setting.lr,
                    .role = role,
                    .cell = index,
                    .batch_tokens = cell.spec.train.batch_tokens,
                    .variant = setting.variant});
  };
  if (rule.tuning_cell == index) {
    std::vector<analysis::Trial> trials = rule.search.first_trials();
    trials.resize(rule.search.most_trials());
    for (const analysis::Trial& trial : trials) {
      add(sweep.tuning_seed, RunRole::tuning, trial.setting);
    }
  }
  for (std::size_t place = 0; place < cell.seeds.size(); ++place) {
    const bool plain = !rule.tuning_cell && !rule.parent_cell && rule.look_of(place) == 0;
    add(cell.seeds[place], plain ? RunRole::plain : RunRole::decided,
        {rule.tuning_cell ? 0 : rule.search.rates[0]});
  }
}

void check_cells(const Plan& plan) {
  for (const ListedRun* run : plan.wanted_cells()) {
    const SweepCell& cell = plan.cell_of(*run);
    try {
      if (const auto& dataset = plan.data[cell.dataset].dataset) {
        check_runnable(cell.spec, *dataset, cell.mask_from_recipe);
      } else {
        check_position_ids(cell.spec, nullptr);
      }
      if (const auto parent = cell.rule.parent_cell) {
        check_continuation(plan.sweep.cells[*parent].spec, cell.spec,
                           plan.data[cell.dataset].facts.vocabulary_size);
      }
    } catch (const InputError& error) {
      throw InputError({cell.where.file},
                       fmt::format("{} (for {})", error.what(), describe_cell(run->name)));
    }
  }
}

RunSpec spec_with(const SweepCell& cell, std::size_t variant, const Config& changes) {
  Config settings = cell.spec.resolved.merged_with(changes);
  settings.set("encoding", cell.variants.at(variant).encoding);
  return read_run_spec(settings);
}

Config parent_section(const CellRule& rule, const std::string& parent_id) {
  return rule.parent_cell
             ? Config::map(
                   {{"parent", Config::map({{"run_id", Config::text(parent_id)},
                                            {"tokens", Config::integer(rule.inherited_tokens)}})}})
             : Config::map();
}

/// Fills in what follows from the data. `rules` has those of the cells before this one.
void add_rule(const Plan& plan, std::vector<CellRule>& rules) {
  const std::size_t index = rules.size();
  const SweepCell& cell = plan.sweep.cells[index];
  const auto& [facts, dataset] = plan.data[cell.dataset];
  CellRule rule = rule_of(plan.runs, index);
  rule.looks = cell.rule.looks;
  rule.decay_start = decay_start(cell.spec.train, plan.costs[index].steps);
  if (const auto parent = rule.parent_cell) {
    rule.inherited_tokens = rules.at(*parent).inherited_tokens + plan.costs[*parent].tokens;
  }
  for (std::size_t i = 0; i < rule.variants.size(); ++i) {
    const RunSpec spec =
        i == 0 && !rule.parent_cell ? cell.spec : spec_with(cell, i, parent_section(rule, ""));
    const RunCost cost =
        i == 0 ? plan.costs[index] : run_cost(spec, facts.vocabulary_size, 1, dataset.get());
    rule.variants[i] = {cell.variants[i].options,
                        facts.fingerprint ? id_template(spec, *facts.fingerprint) : Config(),
                        cost.params, cost.non_embedding_params, cost.flops_per_token};
  }
  rules.push_back(std::move(rule));
}

/// Data that has left the cache keeps the losses that the folder lists.
void recall_bigram_losses(const Plan& plan, std::vector<CellRule>& rules) {
  std::map<std::string, double> listed;
  for (const ListedRun& run : plan.folder.runs()) {
    if (!std::isnan(run.rule->bigram_loss)) {
      listed.emplace(run.rule->variants.at(0).id_template.canonical(), run.rule->bigram_loss);
    }
  }
  for (CellRule& rule : rules) {
    if (const auto found = listed.find(rule.variants[0].id_template.canonical());
        found != listed.end()) {
      rule.bigram_loss = found->second;
    }
  }
}

void add_bigram_losses(const Plan& plan, std::vector<CellRule>& rules) {
  if (std::ranges::any_of(plan.data, [](const PlannedData& data) {
        return data.dataset == nullptr && data.facts.fingerprint;
      })) {
    recall_bigram_losses(plan, rules);
  }
  std::map<std::pair<std::size_t, std::int64_t>, double> known;
  for (std::size_t index = 0; index < rules.size(); ++index) {
    const SweepCell& cell = plan.sweep.cells[index];
    const Dataset* dataset = plan.data[cell.dataset].dataset.get();
    if (dataset != nullptr && dynamic_cast<const TaskDataset*>(dataset) == nullptr &&
        cell.spec.train.objective == Objective::causal) {
      const auto [loss, fresh] = known.try_emplace({cell.dataset, cell.spec.eval.max_tokens});
      loss->second = fresh ? bigram_loss(*dataset, cell.spec.eval.max_tokens) : loss->second;
      rules[index].bigram_loss = loss->second;
    }
  }
}

/// Only the cells at the headline's ends, and their parents, can get further seeds.
void mark_headline_ends(const Plan& plan, std::vector<CellRule>& rules) {
  if (std::ranges::all_of(rules, &std::vector<int>::empty, &CellRule::looks)) {
    return;
  }
  const analysis::Results results = analysis::planned_results(planned_cells(plan));
  const analysis::Focus focus = choose_focus(results, plan.sweep.report.headline);
  for (const analysis::Run& run : results.runs()) {
    CellRule& rule = rules.at(std::stoul(run.cell_id));
    rule.at_first_end = run.place == (focus.headline ? focus.headline->from : focus.place());
    rule.at_last_end = run.place == focus.place();
  }
  Config report = plan.sweep.report.resolved;
  report.erase("headline");
  std::vector<bool> extends(rules.size());
  for (std::size_t index = rules.size(); index-- > 0;) {  // children come after their parents
    CellRule& rule = rules[index];
    if (!rule.looks.empty() && (extends[index] || rule.at_first_end || rule.at_last_end)) {
      rule.report = parse_yaml(report.canonical(), "");
      extends[rule.parent_cell.value_or(index)] = true;
    } else if (!rule.looks.empty()) {
      rule.looks.resize(1);
    }
  }
}

/// Cells with the same settings under two names. Returns a sentence for each.
std::vector<std::string> find_twins(const Plan& plan, std::vector<CellRule>& rules) {
  std::map<std::string, std::vector<std::size_t>> by_settings;
  std::vector<std::string> sentences;
  for (std::size_t index = 0; index < rules.size(); ++index) {
    const SweepCell& cell = plan.sweep.cells[index];
    const auto& [facts, dataset] = plan.data[cell.dataset];
    const std::string data = facts.fingerprint.value_or(cell.name.levels[Axis::dataset]);
    const auto parent = cell.rule.parent_cell;
    auto& alike = by_settings[fmt::format(
        "{} {}", id_template(cell.spec, data).canonical(),
        parent ? rules[*parent].twin_cell.value_or(*parent) : rules.size())];
    const auto first = std::ranges::find_if(alike, [&](std::size_t other) {
      const SweepCell& theirs = plan.sweep.cells[other];
      const auto share = [](const auto& a, const auto& b) {
        return std::ranges::find_first_of(a, b) != a.end();
      };
      return share(cell.seeds, theirs.seeds) &&
             share(cell.rule.search.rates, theirs.rule.search.rates);
    });
    if (first == alike.end()) {
      alike.push_back(index);
      continue;
    }
    rules[index].twin_cell = *first;
    const SweepCell& twin = plan.sweep.cells[*first];
    sentences.push_back(fmt::format("{} has the same weights as {}", describe_cell(cell.name),
                                    describe_cell(twin.name)));
    const auto& other = plan.data[twin.dataset].dataset;
    if ((dataset && other &&
         evaluation_key(cell.spec, *dataset) != evaluation_key(twin.spec, *other)) ||
        cell.spec.resolved.at("eval").canonical() != twin.spec.resolved.at("eval").canonical()) {
      throw InputError(cell.where, sentences.back() +
                                       ", so they are one run, which cannot have two "
                                       "evaluations; put them in two sweeps, each with its --out");
    }
  }
  return sentences;
}

Plan identify(RunGraph graph, std::vector<PlannedData> data) {
  Plan plan{std::move(graph), std::move(data)};
  check_cells(plan);
  check_measure(plan);
  std::vector<CellRule> rules;
  for (const SweepCell& cell : plan.sweep.cells) {
    const auto& [facts, dataset] = plan.data[cell.dataset];
    plan.costs.push_back(run_cost(cell.spec, facts.vocabulary_size, 1, dataset.get()));
    add_rule(plan, rules);
  }
  plan.runs = with_rules(std::move(plan.runs), rules);
  add_bigram_losses(plan, rules);
  mark_headline_ends(plan, rules);
  const std::vector<std::string> twins = find_twins(plan, rules);
  plan.runs = with_rules(std::move(plan.runs), rules);
  ListedRun of_cell{.cell = rules.size()};
  for (ListedRun& run : plan.runs) {
    const SweepCell& cell = plan.cell_of(run);
    const auto& [facts, dataset] = plan.data[cell.dataset];
    if (std::exchange(of_cell.cell, run.cell) != run.cell) {
      of_cell.evaluation_key = dataset == nullptr ? "" : evaluation_key(cell.spec, *dataset);
      of_cell.loss_key = dataset == nullptr ? "" : loss_key(cell.spec, *dataset);
      of_cell.program = program_of(cell.spec);
    }
    run = run.with({run.lr, run.variant});
    run.id = run.role == RunRole::decided || run.lr == 0 ? "" : run.id;
    run.evaluation_key = of_cell.evaluation_key;
    run.loss_key = of_cell.loss_key;
    run.program = of_cell.program;
    run.steps = plan.costs[run.cell].steps;
    run.train_tokens = facts.train_tokens;
  }

  if (!twins.empty()) {
    plan.warnings.push_back(fmt::format(
        "{}, so it is trained once and listed twice{}", twins.front(),
        twins.size() > 1 ? fmt::format(", as are {} more cells", twins.size() - 1) : ""));
  }
  std::ranges::move(plan_warnings(plan), std::back_inserter(plan.warnings));
  return plan;
}

}  // namespace

RunSpec RunGraph::spec_of(const ListedRun& run) const {
  const Config own = Config::map({{"seed", Config::integer(run.seed)},
                                  {"train", Config::map({{"lr", Config::number(run.lr)}})}});
  return spec_with(cell_of(run), run.variant,
                   own.merged_with(parent_section(*run.rule, run.parent_id)));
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
  const auto is_tuned = [](const SweepCell& cell) { return cell.rule.search.is_needed(); };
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

RunGraph list_runs(Sweep sweep, SweepFolder folder) {
  RunList runs;
  std::vector<CellRule> rules;
  const std::vector<std::int64_t> tuning_seeds = tuning_seeds_of(sweep);
  for (std::size_t cell = 0; cell < sweep.cells.size(); ++cell) {
    add_runs_of_cell(sweep, cell, runs);
    CellRule& rule = rules.emplace_back(sweep.cells[cell].rule);
    rule.variants.resize(rule.search.variants);
    rule.tuning_seeds = rule.tuning_cell ? tuning_seeds : std::vector<std::int64_t>();
  }
  const std::vector wanted(runs.size(), true);
  return {std::move(sweep), std::move(folder), with_rules(std::move(runs), std::move(rules)),
          wanted};
}

RunGraph narrow(RunGraph graph, std::vector<bool> keep) {
  // Backwards, so that a parent's own parent is kept too.
  for (std::size_t index = keep.size(); index-- > 0;) {
    for (const std::size_t needed :
         keep[index] ? needs_of(graph.runs, index) : std::vector<std::size_t>()) {
      keep[needed] = true;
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
    const bool same = listed.size() == plan.runs.size() && listed[i].key() == run.key();
    if (plan.wanted[i] && (!same || listed[i].evaluation_key != run.evaluation_key)) {
      throw InputError(fmt::format("{} (for {})", cause, describe_cell(run.name)));
    }
    run.folder = same ? listed[i].folder : "";
  }
  return plan;
}

}  // namespace posweep
