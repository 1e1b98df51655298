// When the cells at the two ends of the headline comparison have finished their seeds, an interim
// analysis decides what comes next. Pairs that may reverse are first tuned again, and the analyses
// start over. Then those pairs get more seeds, and under `seeds: {min, max}` all undecided pairs
// do. Grants add up over all analyses that the folder has seen, so no edit takes a seed away.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/verdicts/margin.h"
#include "analysis/verdicts/verdicts.h"
#include "launch/folder/decisions.h"
#include "support/hash.h"

namespace posweep {
namespace {

/// Raise it when next_runs() changes. The releases of format 1 had version 1.
constexpr std::int64_t kInterimVersion = 2;

bool at_an_end(const CellPlan& cell) { return cell.at_first_end || cell.at_last_end; }

analysis::Outcome outcome_of(double value) {
  if (std::isnan(value)) {
    return analysis::Outcome::unmeasured;
  }
  return std::isinf(value) ? analysis::Outcome::diverged : analysis::Outcome::done;
}

/// The two ends as a grid of their own, whatever axis they lie on.
SweepNames names_of_ends(const FolderPlan& plan) {
  SweepNames names;
  names.levels.values.fill({""});
  names.levels[Axis::size] = {"first", "last"};
  for (const CellPlan& cell : plan.cells) {
    if (std::ranges::count(names.encodings, cell.name.encoding) == 0) {
      names.encodings.push_back(cell.name.encoding);
    }
  }
  return names;
}

/// Adds to `row` what gap_to_test() reads of how the run was trained.
analysis::Run with_training(analysis::Run row, const ListedRun& run, double validation_loss) {
  row.lr = run.lr().value_or(analysis::kUnknown);
  row.options = run.options();
  row.search = run.cell->space.text();
  row.budget = run.name().levels[Axis::budget];
  row.seed = std::to_string(run.seed);
  row.id = run.id;
  row.progress =
      static_cast<double>(run.cell->inherited_tokens + (run.size.steps * run.size.batch_tokens));
  row.validation_loss = validation_loss;
  row.bigram_loss = run.cell->bigram_loss.value_or(analysis::kUnknown);
  return row;
}

}  // namespace

const std::string& Decisions::first_id(std::size_t cell) {
  return state_of(cell).seeds.at(plan_.cells[cell].seeds.at(0)).run.id;
}

std::size_t Decisions::seed_count(std::size_t cell) {
  const CellPlan& own = plan_.cells[cell];
  if (own.interims.empty()) {
    return own.seeds.size();
  }
  const auto granted = grants().counts.find(first_id(cell));
  return std::clamp<std::size_t>(granted == grants().counts.end() ? 0 : granted->second,
                                 own.interims[0], own.seeds.size());
}

void Decisions::keep_seeds(const std::set<std::string>& ids) {
  while (true) {  // until no other job has come between
    Decision decision;
    for (std::size_t cell = 0; cell < plan_.cells.size(); ++cell) {
      const std::vector<std::int64_t>& seeds = plan_.cells[cell].seeds;
      for (std::size_t index = seed_count(cell); index < seeds.size(); ++index) {
        const std::string& id = state_of(cell).seeds.at(seeds[index]).run.id;
        if (!id.empty() && ids.contains(id)) {
          decision.granted[first_id(cell)] = static_cast<int>(index + 1);
        }
      }
    }
    if (decision.granted.empty()) {
      return;
    }
    log_.append(kSeedsKey, std::move(decision));
    grants_.reset();
  }
}

const Decisions::Grants& Decisions::grants() {
  if (!grants_) {
    Grants& made = grants_.emplace();  // first, since an analysis asks for the counts so far
    while (follow_interims(made)) {
    }
  }
  return *grants_;
}

std::string Decisions::question() {
  std::string text = plan_.report.canonical();
  for (std::size_t cell = 0; cell < plan_.cells.size(); ++cell) {
    if (const CellPlan& own = plan_.cells[cell]; at_an_end(own)) {
      // A wider list may confirm the old choice, and so free a pair whose runs stay the same.
      text += fmt::format("{} {} {} {} {} {} {} {}\n", own.name.encoding, own.at_first_end,
                          first_id(cell), own.seeds, own.interims, own.evaluation_key,
                          own.space.canonical(), state_of(cell).challenged);
    }
  }
  return sha256(text).substr(0, 16);
}

void Decisions::end_interims() {
  const std::string asked = question();
  if (std::ranges::count(log_.read(kSeedsKey), asked, &Decision::question) == 0) {
    log_.append(kSeedsKey, {.rule = 1, .question = asked});
  }
}

bool Decisions::follow_interims(Grants& grants) {
  grants = {};
  const std::vector<Decision> decisions = log_.read(kSeedsKey);
  for (const Decision& decision : decisions) {
    for (const auto& [id, count] : decision.granted) {
      grants.counts[id] = std::max(grants.counts[id], count);
    }
    grants.challenges.insert(decision.challenges.begin(), decision.challenges.end());
  }
  std::erase_if(cells_, [&](const auto& entry) {
    return entry.second.challenged != grants.challenges.contains(entry.second.challenge_key);
  });
  const std::string asked = question();
  int done = 0;
  bool ended = false;
  for (const Decision& decision : decisions) {
    if (decision.question == asked && decision.challenges.empty()) {
      done = decision.interim;
      ended = decision.granted.empty();
    }
  }
  // Where no seeds can be added, there is still one analysis, to find what to challenge.
  const auto growing = std::ranges::find_if(plan_.cells, &CellPlan::may_add_seeds);
  const std::size_t others = std::ranges::any_of(plan_.cells, &CellPlan::may_be_challenged) ? 2 : 0;
  const std::vector<int> interims = growing == plan_.cells.end()
                                        ? std::vector(others, std::numeric_limits<int>::max())
                                        : growing->interims;
  if (ended || done + 1 >= std::ssize(interims)) {
    return false;
  }
  grants.next_at = interims[done];
  if (!resolve_) {
    return false;
  }
  auto decision = analyse(interims[done], interims[done + 1], grants.waits_for);
  if (decision) {
    decision->rule = kInterimVersion;
    decision->question = asked;
    decision->interim = done + 1;
    log_.append(kSeedsKey, std::move(*decision));
    return true;
  }
  return false;
}

bool Decisions::add_rows(std::size_t cell, int seeds, const analysis::Run& names,
                         const Measure& measure, std::vector<analysis::Run>& rows,
                         Tasks& unfinished) {
  const CellPlan& own = plan_.cells[cell];
  const CellState& state = state_of(cell);
  const auto loss_of = [&](const ListedRun& listed) {
    return result_(listed, {}).value_or(Metric{.value = NAN}).value;
  };
  bool complete = !state.open;
  unfinished.insert(state.waits_for.begin(), state.waits_for.end());
  const std::size_t count =
      own.interims.empty() ? own.seeds.size() : std::min<std::size_t>(seeds, seed_count(cell));
  for (const std::int64_t seed : std::span(own.seeds).first(count)) {
    const Task task{cell, Task::Kind::seed, seed};
    const Readiness ready = readiness(task);
    const bool waiting = ready.kind == Readiness::Kind::waiting;
    const auto found = waiting ? std::nullopt : result_(run(task), measure);
    if (!found) {
      complete = false;
      const std::span<const Task> needed = waiting ? ready.waits_for : std::span(&task, 1);
      unfinished.insert(needed.begin(), needed.end());
      continue;
    }
    analysis::Run& row = rows.emplace_back(with_training(names, run(task), loss_of(run(task))));
    row.protocol = found->protocol;
    row.outcome = outcome_of(found->value);
    row.loss = found->value;
    row.interims = own.tested_interims();
  }
  const auto tuner = state.challenged ? cell : plan_.tuning_cell(cell);
  for (const ListedRun& trial :
       complete&& tuner ? state_of(*tuner).trials : std::vector<ListedRun>()) {
    if (trial.task.kind != Task::Kind::timing &&
        (*tuner == cell || trial.task.kind == Task::Kind::trial)) {
      rows.emplace_back(with_training(names, trial, loss_of(trial))).tuning = true;
    }
  }
  return complete;
}

/// On each cell's first `seeds` seeds. Empty, with the reasons in `waits_for`, until they finish.
std::optional<Decision> Decisions::analyse(int seeds, int more_seeds,
                                           std::vector<Task>& waits_for) {
  const SweepNames names = names_of_ends(plan_);
  const ReportOptions options = read_report_options(plan_.report, names);
  Tasks unfinished;
  bool complete = true;
  std::vector<analysis::Run> rows;
  std::map<std::pair<analysis::GridPoint, std::size_t>, std::size_t> cell_at;
  analysis::LevelPair level_pair;
  for (std::size_t cell = 0; cell < plan_.cells.size(); ++cell) {
    if (const CellPlan& own = plan_.cells[cell]; at_an_end(own)) {
      const analysis::GridPoint end{{own.at_first_end ? 0U : 1U}};
      const auto encoding = static_cast<std::size_t>(
          std::ranges::find(names.encodings, own.name.encoding) - names.encodings.begin());
      level_pair.to = std::max(level_pair.to, end);
      cell_at[{end, encoding}] = cell;
      complete = add_rows(cell, seeds, {.grid_point = end, .encoding = encoding}, options.measure,
                          rows, unfinished) &&
                 complete;
    }
  }
  if (!complete) {
    waits_for.assign(unfinished.begin(), unfinished.end());
    return std::nullopt;
  }
  Decision decision;
  for (const analysis::Run& row : rows) {
    if (!row.tuning) {
      decision.results[row.id] = row.loss;
    }
  }
  const analysis::Results results(names, std::move(rows), /*paired=*/true,
                                  {.measure = options.measure});
  const analysis::NextRuns next =
      next_runs(results, level_pair, with_fitting_margin(options, results), seeds);
  for (const auto& [where, cell] : cell_at) {
    const CellPlan& own = plan_.cells[cell];
    if (next.contested.contains(where) && own.may_be_challenged && !state_of(cell).challenged) {
      decision.challenges.push_back(state_of(cell).challenge_key);
    }
    if (next.to_confirm.contains(where) ||
        (!own.seeds_only_confirm && next.to_decide.contains(where))) {
      for (std::optional link = cell; link; link = plan_.cells[*link].parent) {
        decision.granted[first_id(*link)] = more_seeds;
      }
    }
  }
  if (!decision.challenges.empty()) {
    decision.granted.clear();  // Seeds would be wasted on values that may yet change.
  }
  return decision;
}

}  // namespace posweep
