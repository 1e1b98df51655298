#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/report.h"
#include "datasets/task.h"
#include "launch/folder/run_config.h"
#include "launch/sweep/plan.h"
#include "support/text.h"

namespace posweep {
namespace {

using Warning = std::optional<std::string>;

/// Without its parent's.
double own_tokens(const CellPlan& cell) {
  return static_cast<double>(cell.runs.size.steps * cell.runs.size.batch_tokens);
}

/// For the first cell whose validation curve takes more work than its training, if that matters.
Warning costly_curve_warning(const Plan& plan) {
  constexpr double kNegligibleTokens = 1e7;
  constexpr double kPassesPerStep = 3;  // a backward pass costs two forward ones
  for (std::size_t index = 0; const SweepCell& cell : plan.sweep.cells) {
    const RunCost& cost = plan.costs[index++];
    const EvalOptions& eval = cell.spec.eval;
    std::int64_t per_point = plan.data[cell.dataset].facts.valid_tokens;
    for (const std::int64_t limit : {eval.max_tokens, eval.curve_tokens}) {
      per_point = limit > 0 ? std::min(per_point, limit) : per_point;
    }
    const std::int64_t points = cost.steps / eval.steps_between_points(cost.steps);
    const double scored = static_cast<double>(points) * static_cast<double>(per_point);
    const auto trained = static_cast<double>(cost.tokens);
    if (!cell.timed && scored > std::max(kNegligibleTokens, kPassesPerStep * trained)) {
      return fmt::format(
          "{} trains on {} tokens but scores {} for its curve, which takes longer; set "
          "eval.curve_tokens or eval.max_tokens",
          describe_cell(cell.name), human_count(trained), human_count(scored));
    }
  }
  return std::nullopt;
}

Warning warmup_warning(const Plan& plan) {
  for (std::size_t index = 0; const SweepCell& cell : plan.sweep.cells) {
    const std::int64_t steps = plan.costs[index++].steps;
    if (const double warmup = cell.spec.train.warmup;
        !cell.timed && warmup >= static_cast<double>(steps)) {
      return fmt::format(
          "train.warmup is {:.0f} steps, but {} has only {}, so its rate never gets past the "
          "warm-up; lower it, or give a share of the steps, such as 0.05",
          warmup, describe_cell(cell.name), steps);
    }
  }
  return std::nullopt;
}

Warning trunk_warning(const Plan& plan) {
  if (plan.sweep.names.levels[Axis::budget].size() < 2) {
    return std::nullopt;
  }
  std::set<std::pair<ByAxis<std::string>, std::string>> seen;
  for (const SweepCell& cell : plan.sweep.cells) {
    const TrainOptions& train = cell.spec.train;
    ByAxis<std::string> others = cell.name.levels;
    others[Axis::budget].clear();
    if (train.decay == Decay::wsd && train.warmup > 0 && train.warmup < 1 && !cell.parent &&
        !seen.emplace(others, cell.name.encoding).second) {
      return "train.warmup is a share of the steps, so each budget warms up for another time, and "
             "they cannot share a trunk; give it in steps";
    }
  }
  return std::nullopt;
}

Warning metric_warning(const Plan& plan) {
  const std::vector<std::string> known = {
      "loss",           "bits_per_byte", "word_perplexity", "position_loss",         "shuffle_loss",
      "accuracy",       "exact_match",   "probe_error",     "probe_error_untrained", "needle_loss",
      "needle_accuracy"};
  const std::string& metric = plan.sweep.report.measure.metric;
  if (std::ranges::count(known, metric) > 0) {
    return std::nullopt;
  }
  return fmt::format(
      "no run measures report.metric {} by itself, so there is no answer until you add it; {}",
      quote(metric), suggest(metric, known));
}

Warning epochs_warning(const Plan& plan) {
  // Up to here, repeated text is nearly as good as new (Muennighoff et al. 2023).
  constexpr double kHarmlessEpochs = 4;
  const auto epochs = [](const CellPlan& cell) {
    return cell.train_tokens == 0 ? 0 : own_tokens(cell) / static_cast<double>(cell.train_tokens);
  };
  const CellPlan& most = *std::ranges::max_element(plan.stored.cells, {}, epochs);
  if (epochs(most) <= kHarmlessEpochs) {
    return std::nullopt;
  }
  return fmt::format(
      "{} trains for {} epochs of {} tokens. Beyond about {}, a ranking also reflects which model "
      "overfits; use more data or a smaller budget",
      describe_cell(most.name), human_count(epochs(most)),
      human_count(static_cast<double>(most.train_tokens)), kHarmlessEpochs);
}

Warning unequal_tokens_warning(const Plan& plan) {
  constexpr double kRounding = 1.01;  // a budget in tokens is rounded up to whole steps
  std::map<ByAxis<std::string>, const CellPlan*> first_at;
  for (std::size_t index = 0; const CellPlan& cell : plan.stored.cells) {
    const bool equal_cost = plan.sweep.cells[index++].spec.train.budget_unit >= BudgetUnit::flops ||
                            plan.sweep.report.equal_compute;
    const CellPlan& rival = *first_at.emplace(cell.name.levels, &cell).first->second;
    const double ours = own_tokens(cell);
    const double theirs = own_tokens(rival);
    if (std::max(ours, theirs) > kRounding * std::min(ours, theirs) &&
        cell.inherited_tokens == rival.inherited_tokens && !equal_cost) {
      return fmt::format(
          "{} trains on {} tokens, but its rival {} on {}; give them one train.batch_tokens, or "
          "the budget as train.tokens",
          describe_cell(cell.name), human_count(ours), quote(rival.name.encoding),
          human_count(theirs));
    }
  }
  return std::nullopt;
}

/// A key that has no effect under some values of another. Ids hash it all the same.
struct DependentKey {
  const char* section;
  const char* key;
  const char* other;
  const char* value;
  bool needs_value = true;  // else it needs any other
};

constexpr std::array kDependentKeys = {
    DependentKey{"train", "momentum", "optimizer", "nesterov"},
    DependentKey{"train", "muon_momentum", "optimizer", "muon"},
    DependentKey{"train", "beta1", "optimizer", "nesterov", false},
    DependentKey{"train", "beta2", "optimizer", "nesterov", false},
    DependentKey{"train", "eps", "optimizer", "nesterov", false},
    DependentKey{"train", "final_lr_ratio", "decay", "constant", false},
    DependentKey{"train", "decay_share", "decay", "wsd"},
    DependentKey{"train", "base_width", "parametrization", "mup"},
    DependentKey{"train", "base_layers", "parametrization", "mup"},
    DependentKey{"model", "init_std", "init", "gpt2"},
    DependentKey{"model", "adaptive_factor", "adaptive_cutoffs", "[]", false},
    DependentKey{"model", "adaptive_dropout", "adaptive_cutoffs", "[]", false}};

/// Where it is set, and has an effect in none of the cells.
Warning idle_key_warning(const Plan& plan, const DependentKey& key) {
  Warning warning;
  for (const SweepCell& cell : plan.sweep.cells) {
    const Config* section = cell.spec.identity.find(key.section);
    if (section == nullptr || section->find(key.key) == nullptr) {
      continue;
    }
    const Config& other = cell.spec.resolved.at(key.section).at(key.other);
    const std::string value = other.is_scalar() ? other.scalar() : other.canonical();
    if ((value == key.value) == key.needs_value) {
      return std::nullopt;
    }
    warning = fmt::format(
        "{0}.{1} has no effect where {0}.{2} is {3}, but changing it gives the runs new ids",
        key.section, key.key, key.other, value);
  }
  return warning;
}

}  // namespace

std::vector<analysis::PlannedCell> planned_cells(const Plan& plan) {
  std::vector<analysis::PlannedCell> cells;
  for (std::size_t index = 0; index < plan.sweep.cells.size(); ++index) {
    const CellPlan& cell = plan.stored.cells[index];
    const auto tuning_cell = plan.stored.tuning_cell(index);
    const RunCost& cost = plan.costs[index];
    const auto tokens = static_cast<double>(cell.inherited_tokens + cost.tokens);
    const std::int64_t corpus = cell.train_tokens;
    cells.push_back({.levels = cell.name.levels,
                     .encoding = cell.name.encoding,
                     .run = {.lr = cell.lr.value_or(analysis::kUnknown),
                             .params = static_cast<double>(cost.params),
                             .non_embedding_params = static_cast<double>(cost.non_embedding_params),
                             .progress = tokens,
                             .epochs = corpus > 0 ? tokens / static_cast<double>(corpus) : 0,
                             .search = cell.space.text(),
                             .cell_id = std::to_string(index),
                             .tuning_cell_id = tuning_cell ? std::to_string(*tuning_cell) : ""},
                     // Warnings ask only whether it may have fewer than three.
                     .seeds = std::min<std::size_t>(cell.seeds.size(), 3),
                     .is_variant = !cell.variants_encoding.empty()});
  }
  return cells;
}

std::vector<std::string> plan_caveats(const Plan& plan) {
  std::map<std::string, analysis::Settings> settings;
  for (std::size_t index = 0; index < plan.sweep.cells.size(); ++index) {
    settings[std::to_string(index)] =
        flat_settings(Config::map({{"settings", plan.sweep.cells[index].spec.resolved}}));
  }
  return planned_caveats(planned_cells(plan), analysis::Measurements(settings), plan.sweep.report);
}

void check_measure(const Plan& plan) {
  const Measure& measure = plan.sweep.report.measure;
  const Location where{plan.sweep.source.file.where().file};
  if (measure.metric.starts_with("needle_") &&
      std::ranges::none_of(plan.sweep.cells,
                           [](const SweepCell& cell) { return cell.spec.eval.needles > 0; })) {
    throw InputError(
        where,
        fmt::format("report.metric is {}; measure it with eval: {{needles: 50}}", measure.metric));
  }
  std::vector<std::string> subsets;
  bool any_task = false;
  for (const auto& [facts, dataset] : plan.data) {
    if (dataset == nullptr) {
      return;
    }
    std::ranges::copy(dataset->subset_names(), std::back_inserter(subsets));
    any_task = any_task || dynamic_cast<const TaskDataset*>(dataset.get()) != nullptr;
  }
  if (measure.is_loss() && !measure.subset.empty() &&
      std::ranges::count(subsets, measure.subset) == 0) {
    throw InputError(
        where, fmt::format("report.subset is {}, which no dataset has{}", quote(measure.subset),
                           subsets.empty() ? "" : "; " + suggest(measure.subset, subsets)));
  }
  if ((measure.metric == "accuracy" || measure.metric == "exact_match") && !any_task) {
    throw InputError(where, fmt::format("report.metric is {}, which only generated tasks measure",
                                        measure.metric));
  }
}

std::vector<std::string> plan_warnings(const Plan& plan) {
  std::vector found = {headline_warning(planned_cells(plan), plan.sweep.report),
                       costly_curve_warning(plan),
                       warmup_warning(plan),
                       trunk_warning(plan),
                       metric_warning(plan),
                       epochs_warning(plan),
                       unequal_tokens_warning(plan)};
  for (const DependentKey& key : kDependentKeys) {
    found.push_back(idle_key_warning(plan, key));
  }
  std::vector<std::string> warnings;
  for (const Warning& warning : found) {
    if (warning) {
      warnings.push_back(*warning);
    }
  }
  return warnings;
}

}  // namespace posweep
