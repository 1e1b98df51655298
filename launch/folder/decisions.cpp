#include "launch/folder/decisions.h"

#include <algorithm>

#include "analysis/verdicts/margin.h"
#include "analysis/verdicts/verdicts.h"

namespace posweep {
namespace {

using Kind = Decision::Kind;

bool at_an_end(const ListedRun& run) {
  return run.role != RunRole::tuning && (run.rule->at_first_end || run.rule->at_last_end);
}

std::optional<std::size_t> look_of(const RunList& runs, std::size_t index) {
  return runs[index].rule->look_of(runs[index].place_in_cell(index));
}

analysis::Outcome outcome_of(double value) {
  if (std::isnan(value)) {
    return analysis::Outcome::unmeasured;
  }
  return std::isinf(value) ? analysis::Outcome::diverged : analysis::Outcome::done;
}

}  // namespace

const Decision& Decisions::of(std::size_t index) {
  const ListedRun& listed = runs_[index];
  static const Decision kAsListed;
  if (listed.role == RunRole::plain || (listed.role == RunRole::tuning && listed.lr > 0)) {
    return kAsListed;
  }
  if (const auto known = decisions_.find(index); known != decisions_.end()) {
    return known->second;
  }
  if (listed.role != RunRole::tuning) {
    return decisions_.emplace(index, decide_seed(index)).first->second;
  }
  const auto& [state, waits_for] = tuning(listed.cell);
  const std::size_t place = listed.place_in_cell(index);
  return decisions_
      .emplace(index, place < state.trials.size()
                          ? decide_trial(index, state.trials[place])
                          : Decision{state.choice ? Kind::skip : Kind::wait, false, waits_for})
      .first->second;
}

const ListedRun& Decisions::run(std::size_t index) {
  const Decision& decision = of(index);
  return decision.run ? *decision.run : runs_[index];
}

std::optional<analysis::Setting> Decisions::choice_for(const CellRule& rule) {
  return rule.tuning_cell ? tuning(*rule.tuning_cell).state.choice : std::nullopt;
}

void Decisions::refresh() {
  const auto waits = [](const auto& entry) { return !entry.second.waits_for.empty(); };
  std::erase_if(decisions_, waits);
  std::erase_if(tunings_, waits);
  std::erase_if(looks_, waits);
}

ListedRun Decisions::placed(ListedRun run) const {
  run.folder = run.id.empty() ? "" : folder_(run);
  return run;
}

Decision Decisions::decide_trial(std::size_t index, const analysis::Trial& trial) const {
  ListedRun run = runs_[index];
  run.seed = run.rule->tuning_seeds.at(trial.seed);
  return {.run = placed(run.with(trial.setting))};
}

const Decisions::Tuning& Decisions::tuning(std::size_t cell) {
  if (const auto known = tunings_.find(cell); known != tunings_.end()) {
    return known->second;
  }
  const CellRule& rule = rule_of(runs_, cell);
  const auto loss_of = [&](std::size_t place, const analysis::Trial& trial) {
    const std::size_t index = rule.trials.at(place);
    if (runs_[index].lr == 0 && !decisions_.contains(index)) {
      decisions_.emplace(index, decide_trial(index, trial));
    }
    const auto found = result_(index, {});
    return found ? std::optional(found->value) : std::nullopt;
  };
  Tuning made{analysis::replay(rule.search, loss_of)};
  bool first = true;  // that one must be waited for, though it may have finished since
  for (std::size_t place = 0; !made.state.choice && place < made.state.trials.size(); ++place) {
    if (place >= made.state.known && (first || !loss_of(place, made.state.trials[place]))) {
      made.waits_for.insert(rule.trials[place]);
      first = false;
    }
  }
  return tunings_.emplace(cell, std::move(made)).first->second;
}

std::optional<Metric> Decisions::result(std::size_t index, const Measure& measure,
                                        std::set<std::size_t>& waits_for) {
  const Decision& decision = of(index);
  if (decision.kind == Kind::wait) {
    waits_for.insert(decision.waits_for.begin(), decision.waits_for.end());
    return std::nullopt;
  }
  auto found = result_(index, measure);
  if (!found) {
    waits_for.insert(index);
  }
  return found;
}

const Decisions::Look& Decisions::look(std::size_t number, const CellRule& rule) {
  if (const auto known = looks_.find(number); known != looks_.end()) {
    return known->second;
  }
  const Look* before = number > 1 ? &look(number - 1, rule) : nullptr;
  const bool over = before != nullptr && before->cells.empty();
  return looks_.emplace(number, over ? *before : take_look(number, rule)).first->second;
}

Decisions::Look Decisions::take_look(std::size_t number, const CellRule& rule) {
  SweepNames names;
  names.levels.values.fill({""});
  names.levels[Axis::size] = {"first", "last"};
  for (const ListedRun& run : runs_) {
    if (std::ranges::count(names.encodings, run.name.encoding) == 0) {
      names.encodings.push_back(run.name.encoding);
    }
  }
  const ReportOptions options = read_report_options(rule.report, names);
  Look made;
  std::vector<analysis::Run> rows;
  std::map<std::pair<analysis::Place, std::size_t>, std::size_t> cell_at;
  analysis::Span span;
  for (std::size_t index = 0; index < runs_.size(); ++index) {
    const ListedRun& run = runs_[index];
    if (!at_an_end(run) || look_of(runs_, index) >= number || of(index).kind == Kind::skip) {
      continue;
    }
    const Metric found = result(index, options.measure, made.waits_for).value_or(Metric());
    const analysis::Run& row = rows.emplace_back(analysis::Run{
        .place = {{run.rule->at_first_end ? 0U : 1U}},
        .encoding = static_cast<std::size_t>(std::ranges::find(names.encodings, run.name.encoding) -
                                             names.encodings.begin()),
        .seed = std::to_string(run.seed),
        .protocol = found.protocol,
        .outcome = outcome_of(found.value),
        .loss = found.value,
        .looks = run.rule->looks});
    span.to = std::max(span.to, row.place);
    cell_at[{row.place, row.encoding}] = run.cell;
  }
  if (!made.waits_for.empty()) {
    return made;
  }
  const analysis::Results results(names, std::move(rows), /*paired=*/true,
                                  {.measure = options.measure});
  for (const auto& open : cells_to_extend(results, span, with_fitting_margin(options, results),
                                          rule.looks.at(number - 1))) {
    for (std::optional cell = cell_at.at(open); cell; cell = rule_of(runs_, *cell).parent_cell) {
      made.cells.insert(*cell);
    }
  }
  return made;
}

Decision Decisions::decide_seed(std::size_t index) {
  ListedRun run = runs_[index];
  const CellRule& rule = *runs_[index].rule;
  const auto number = look_of(runs_, index);
  if (!number) {
    return {Kind::skip, false};
  }
  if (*number > 0) {
    const auto& [cells, waits_for] = look(*number, rule);
    if (!cells.contains(run.cell)) {
      return {waits_for.empty() ? Kind::skip : Kind::wait, false, waits_for};
    }
  }
  const auto choice = choice_for(rule);
  if (rule.tuning_cell && !choice) {
    // A released list has this seed once for each rate, and the first stands for all.
    const bool stands = run.role != RunRole::candidate || run.lr == rule.search.rates[0];
    run.lr = 0;
    run.id = run.folder = "";
    return {Kind::wait, stands, tuning(*rule.tuning_cell).waits_for, false, run};
  }
  if (run.role == RunRole::candidate) {
    return run.lr == choice.value_or(analysis::Setting()).lr ? Decision()
                                                             : Decision{Kind::skip, false};
  }
  Decision made;
  if (const auto parent = find_seed(runs_, rule.parent_cell, run.seed)) {
    const auto found = result(*parent, {}, made.waits_for);
    made.kind = found ? Kind::run : Kind::wait;
    made.parent_diverged = found && std::isinf(found->value);
    run.parent_id = this->run(*parent).id;
    run.parent_folder = this->run(*parent).folder;
  }
  made.run = placed(run.with({choice && rule.tunes_rate() ? choice->lr : rule.search.rates[0],
                              choice && rule.variants.size() > 1 ? choice->variant : 0}));
  return made;
}

std::vector<std::size_t> needs_of(const RunList& runs, std::size_t index) {
  const ListedRun& run = runs[index];
  std::vector<std::size_t> needs;
  if (run.rule->tuning_cell && (run.role != RunRole::tuning || run.lr == 0)) {
    needs = rule_of(runs, *run.rule->tuning_cell).trials;
  }
  if (const auto parent = find_seed(runs, run.rule->parent_cell, run.seed)) {
    needs.push_back(*parent);
  }
  return needs;
}

std::vector<int> waves_of(const RunList& runs) {
  std::vector<int> waves(runs.size());
  std::map<std::size_t, std::vector<std::size_t>> by_look;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (runs[index].role == RunRole::tuning) {
      waves[index] = runs[index].lr > 0 ? 0 : 1;
    } else if (const auto look = look_of(runs, index)) {
      by_look[*look].push_back(index);
    }
  }
  int first = 0;
  for (const auto& [look, indices] : by_look) {
    int last = first;
    for (const std::size_t index : indices) {  // a parent comes before its child
      waves[index] = first;
      for (const std::size_t needed : needs_of(runs, index)) {
        waves[index] = std::max(waves[index], waves[needed] + 1);
      }
      last = std::max(last, waves[index]);
    }
    first = last + 1;
  }
  return waves;
}

}  // namespace posweep
