#include "launch/sweep/superseded.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "launch/folder/run_config.h"
#include "support/numbers.h"
#include "support/text.h"

namespace posweep {
namespace {

using Cause = SupersededRun::Cause;

constexpr const char* kUnlisted = "the sweep no longer lists them";

/// An edited run is looked for under all its names but the budget.
CellName without_budget(CellName name) {
  name.levels[Axis::budget].clear();
  return name;
}

CellName name_in(const Config& names) {
  const auto text = [&](const char* key) {
    return names.find(key) == nullptr ? "" : names.at(key).scalar();
  };
  CellName name{.encoding = text("encoding")};
  for (const Axis axis : kAxes) {
    name.levels[axis] = text(axis_name(axis));
  }
  return name;
}

/// For each key of the space, the value in a run's settings; or the first, if it lacks that one.
Overrides values_in(const Config& settings, const SearchSpace& space) {
  Overrides values;
  for (const TunedKey& tuned : space.keys) {
    const Config* node = &settings;
    for (const std::string& step : split(tuned.key, '.')) {
      const std::int64_t index = parse_integer(step).value_or(-1);
      const bool in_list = node != nullptr && index >= 0 && index < std::ssize(node->items());
      node = in_list ? &node->items()[index] : (node == nullptr ? nullptr : node->find(step));
    }
    const double value = parse_number(node == nullptr ? "" : node->scalar()).value_or(NAN);
    const bool possible = tuned.automatic ? value > 0 || (tuned.linear && value <= 0)
                                          : std::ranges::count(tuned.values, value) > 0;
    values[tuned.key] = possible ? value : tuned.values[0];
  }
  for (const std::string key : {kGiveUpKey, kStepSecondsKey}) {  // The sweep decides these too.
    if (const Config* value = settings.at("train").find(key.substr(key.find('.') + 1))) {
      values[key] = value->as_number(key);
    }
  }
  return values;
}

/// Why this cell does not have the run of the config `old`.
SupersededRun compare_with_cell(const Plan& plan, RunTracker& tracker, std::size_t index,
                                const Config& old) {
  const CellPlan& cell = plan.stored.cells[index];
  const std::int64_t seed = old.at("names").at("seed").as_integer("seed");
  const bool is_trial = std::ranges::count(cell.tuning_seeds, seed) > 0;
  if (is_trial ? !cell.searches() : !find_seed(plan.stored, index, seed)) {
    return {.reason = kUnlisted};
  }
  ListedRun run = tracker.decisions().run(
      {index, is_trial ? Task::Kind::trial : Task::Kind::seed, is_trial ? 0 : seed});
  const bool undecided = is_trial || run.id.empty();
  // What is yet to be decided is no change, so the old run's values stand in for it.
  run.seed = seed;
  if (is_trial || !run.overrides) {
    run.overrides = values_in(old.at("settings"), cell.space);
  }
  if (const Config* parent = old.at("settings").find("parent");
      parent != nullptr && run.parent_id.empty()) {
    run.parent_id = parent->at("run_id").scalar();
  }
  const std::string change = describe_change(old, plan.config_of(run, plan.spec_of(run)));
  if (!change.empty()) {
    return {.reason = change};
  }
  const ResolvedRuns now =
      plan.resolve(index, {.overrides = *run.overrides, .ids = {{seed, run.parent_id}}});
  if (now.ids.at(0).id != old.at("run_id").scalar()) {
    return {.reason = "this release of posweep computes them differently", .cause = Cause::release};
  }
  if (undecided) {
    return {.reason = "tuning starts anew, and they return if it comes to their settings",
            .cause = Cause::tuning};
  }
  return {.reason = kUnlisted};
}

}  // namespace

std::vector<SupersededRun> find_superseded(const Plan& plan, RunTracker& tracker,
                                           std::map<std::string, std::string> folders) {
  if (folders.empty()) {
    return {};
  }
  for (const CurrentRun& row : tracker.current()) {
    folders.erase(row.run.id);
  }
  std::multimap<CellName, std::size_t> by_name;
  for (std::size_t index = 0; const CellPlan& cell : plan.stored.cells) {
    by_name.emplace(without_budget(cell.name), index++);
  }
  std::vector<SupersededRun> found;
  for (const auto& [id, path] : folders) {
    const Config old = read_run_config(RunFolder(plan.folder.path() / path));
    std::vector<SupersededRun> reasons = {{.reason = kUnlisted}};
    bool known = true;
    const auto [first, last] = old.find("names") == nullptr
                                   ? std::pair(by_name.end(), by_name.end())
                                   : by_name.equal_range(without_budget(name_in(old.at("names"))));
    for (auto heir = first; heir != last && known; ++heir) {
      known = !plan.stored.cells[heir->second].key.empty();  // else its data is not prepared
      if (known) {
        reasons.push_back(compare_with_cell(plan, tracker, heir->second, old));
      }
    }
    if (known) {
      // Among the budgets, the one that the run would fit with the smallest change explains it.
      SupersededRun& best = *std::ranges::min_element(reasons, {}, [](const SupersededRun& one) {
        return std::tuple(one.cause == Cause::edit, one.reason == kUnlisted, one.reason.size());
      });
      found.push_back({id, path, std::move(best.reason), best.cause});
    }
  }
  return found;
}

std::vector<std::string> summarise(const std::vector<SupersededRun>& runs) {
  std::map<std::string, int> counts;
  for (const SupersededRun& run : runs) {
    ++counts[run.reason];
  }
  std::vector<std::string> lines;
  lines.reserve(counts.size());
  for (const auto& [reason, count] : counts) {
    lines.push_back(fmt::format("{} earlier {} superseded: {}", count,
                                count == 1 ? "run is" : "runs are", reason));
  }
  return lines;
}

}  // namespace posweep
