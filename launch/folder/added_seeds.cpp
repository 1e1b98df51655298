// Decisions under `seeds: {min, max}`. When the cells at the two ends of the headline comparison
// have finished their seeds, an interim analysis grants more to those in an undecided pair.
// Grants add up over all analyses that the folder has seen, so no edit takes a seed away.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "analysis/verdicts/margin.h"
#include "analysis/verdicts/verdicts.h"
#include "launch/folder/decisions.h"
#include "support/hash.h"

namespace posweep {
namespace {

/// Raise it when cells_to_extend() changes. Version 1 did not look at how the runs were trained.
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
  row.progress =
      static_cast<double>(run.cell->inherited_tokens + (run.size.steps * run.size.batch_tokens));
  row.validation_loss = validation_loss;
  row.bigram_loss = run.cell->bigram_loss.value_or(analysis::kUnknown);
  return row;
}

/// Only the values that were tried matter to an interim analysis, so any loss will do.
void add_trials(const std::vector<ListedRun>& trials, const analysis::Run& row,
                std::vector<analysis::Run>& rows) {
  for (const ListedRun& trial : trials) {
    rows.push_back(with_training(row, trial, 0));
  }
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

std::string Decisions::question(bool with_search_spaces) {
  std::string text = plan_.report.canonical();
  for (std::size_t cell = 0; cell < plan_.cells.size(); ++cell) {
    if (const CellPlan& own = plan_.cells[cell]; at_an_end(own)) {
      text += fmt::format("{} {} {} {} {} {}\n", own.name.encoding, own.at_first_end,
                          first_id(cell), own.seeds, own.interims, own.evaluation_key);
      // A wider list may confirm the old choice, and so free a pair whose runs stay the same.
      text += with_search_spaces ? own.space.canonical() : "";
    }
  }
  return sha256(text).substr(0, 16);
}

bool Decisions::follow_interims(Grants& grants) {
  grants = {};
  const std::string asked = question(!replays_format_1_);
  const std::string asked_in_version_1 = question(false);
  int done = 0;
  bool ended = false;
  for (const Decision& decision : log_.read(kSeedsKey)) {
    for (const auto& [id, count] : decision.granted) {
      grants.counts[id] = std::max(grants.counts[id], count);
    }
    if (decision.question == (decision.rule == 1 ? asked_in_version_1 : asked)) {
      done = decision.interim;
      ended = decision.granted.empty();
    }
  }
  const auto growing = std::ranges::find_if(plan_.cells, &CellPlan::may_add_seeds);
  if (growing == plan_.cells.end() || ended || done + 1 >= std::ssize(growing->interims)) {
    return false;
  }
  grants.next_at = growing->interims[done];
  if (!resolve_) {
    return false;
  }
  auto decision = analyse(growing->interims[done], growing->interims[done + 1], grants.waits_for);
  if (decision) {
    decision->rule = replays_format_1_ ? 1 : kInterimVersion;
    decision->question = asked;
    decision->interim = done + 1;
    log_.append(kSeedsKey, std::move(*decision));
    return true;
  }
  return false;
}

/// On each cell's first `seeds` seeds. Empty, with the reasons in `waits_for`, until they finish.
std::optional<Decision> Decisions::analyse(int seeds, int more_seeds,
                                           std::vector<Task>& waits_for) {
  const SweepNames names = names_of_ends(plan_);
  const ReportOptions options = read_report_options(plan_.report, names);
  Decision decision;
  Tasks unfinished;
  bool complete = true;
  std::vector<analysis::Run> rows;
  std::map<std::pair<analysis::GridPoint, std::size_t>, std::size_t> cell_at;
  analysis::LevelPair level_pair;
  for (std::size_t cell = 0; cell < plan_.cells.size(); ++cell) {
    const CellPlan& own = plan_.cells[cell];
    if (!at_an_end(own)) {
      continue;
    }
    const analysis::GridPoint end{{own.at_first_end ? 0U : 1U}};
    const auto encoding = static_cast<std::size_t>(
        std::ranges::find(names.encodings, own.name.encoding) - names.encodings.begin());
    level_pair.to = std::max(level_pair.to, end);
    cell_at[{end, encoding}] = cell;
    const std::size_t count =
        own.interims.empty() ? own.seeds.size() : std::min<std::size_t>(seeds, seed_count(cell));
    for (const std::int64_t seed : std::span(own.seeds).first(count)) {
      const Task task{cell, Task::Kind::seed, seed};
      const Readiness ready = readiness(task);
      const bool waiting = ready.kind == Readiness::Kind::waiting;
      const auto found = waiting ? std::nullopt : result_(run(task), options.measure);
      if (!found) {
        complete = false;
        const std::span<const Task> needed = waiting ? ready.waits_for : std::span(&task, 1);
        unfinished.insert(needed.begin(), needed.end());
        continue;
      }
      decision.results[run(task).id] = found->value;
      rows.push_back({.grid_point = end,
                      .encoding = encoding,
                      .seed = std::to_string(seed),
                      .protocol = found->protocol,
                      .outcome = outcome_of(found->value),
                      .loss = found->value,
                      .interims = own.interims});
      if (!replays_format_1_) {
        rows.back() = with_training(rows.back(), run(task), result_(run(task), {})->value);
      }
    }
    if (const auto tuner = plan_.tuning_cell(cell); tuner && !replays_format_1_) {
      add_trials(state_of(*tuner).trials, {.grid_point = end, .encoding = encoding, .tuning = true},
                 rows);
    }
  }
  if (!complete) {
    waits_for.assign(unfinished.begin(), unfinished.end());
    return std::nullopt;
  }
  const analysis::Results results(names, std::move(rows), /*paired=*/true,
                                  {.measure = options.measure});
  for (const auto& open :
       cells_to_extend(results, level_pair, with_fitting_margin(options, results), seeds)) {
    for (std::optional cell = cell_at.at(open); cell; cell = plan_.cells[*cell].parent) {
      decision.granted[first_id(*cell)] = more_seeds;
    }
  }
  return decision;
}

}  // namespace posweep
