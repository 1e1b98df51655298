#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "launch/folder/run_config.h"
#include "launch/folder/tracker.h"
#include "launch/sweep/plan.h"

namespace posweep {
namespace {

using Names = std::vector<std::string>;

/// The names under which an edited run is looked for: all but the budget and the rate.
Names place_of(const Config& names) {
  Names place;
  for (const std::string& column : name_columns()) {
    if (column != "budget" && column != "lr") {
      place.push_back(names.find(column) == nullptr ? "" : names.at(column).scalar());
    }
  }
  return place;
}

}  // namespace

std::vector<SupersededRun> find_superseded(const Plan& plan) {
  std::map<std::string, std::string> folders = plan.folder.find_run_folders();
  std::multimap<Names, const ListedRun*> by_place;
  RunTracker tracker(plan.folder, plan.runs);
  for (std::size_t index = 0; index < plan.runs.size() && !folders.empty(); ++index) {
    if (tracker.decisions().of(index).kind == Decision::Kind::skip) {
      continue;
    }
    const ListedRun& run = tracker.decisions().run(index);
    folders.erase(run.id);
    by_place.emplace(place_of(names_of(run)), &run);
  }
  std::vector<SupersededRun> found;
  for (const auto& [id, path] : folders) {
    const Config old = read_run_config(RunFolder(plan.folder.path() / path));
    if (old.find("names") == nullptr) {
      continue;  // nothing was trained there
    }
    std::vector<std::string> changes;
    bool unknown = false;
    const auto [first, last] = by_place.equal_range(place_of(old.at("names")));
    for (auto heir = first; heir != last; ++heir) {
      const ListedRun& listed = *heir->second;
      // Until tuning has chosen, it may yet choose what the old run had.
      const Config* rate = old.at("names").find("lr");
      const ListedRun run =
          listed.lr > 0 || rate == nullptr ? listed : listed.with({rate->as_number("lr")});
      unknown = unknown || run.id.empty() || run.id == id ||
                (listed.lr == 0 && run.rule->variants.size() > 1);
      if (!unknown) {
        const Config config = plan.config_of(run, plan.spec_of(run));
        changes.push_back(describe_change(old, config));
      }
    }
    if (!unknown) {
      const auto nearest = std::ranges::min_element(changes, {}, &std::string::size);
      found.push_back({id, path, changes.empty() ? "the sweep no longer lists them" : *nearest});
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
