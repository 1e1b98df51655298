#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "launch/sweep/plan.h"
#include "support/text.h"

namespace posweep {
namespace {

struct Term {
  std::size_t column = 0;  // in name_columns()
  std::string glob;
};

std::vector<Term> read_terms(const std::string& pattern, const Location& where) {
  // The rate is no axis: it is chosen from all of its values.
  const std::vector<std::string> axes(name_columns().begin(), name_columns().end() - 1);
  std::vector<Term> terms;
  for (const std::string& piece : split(pattern, ',')) {
    const std::size_t equals = piece.find('=');
    if (equals == std::string::npos) {
      if (terms.empty()) {
        throw InputError(where, "write AXIS=GLOB, as in encoding=rope*,size=1m");
      }
      terms.back().glob += "," + piece;  // a name may hold a comma
      continue;
    }
    const std::string name = lowercase(trim(piece.substr(0, equals)));
    const auto axis = std::ranges::find_if(axes, [&](const std::string& known) {
      return name == known || name == known + "s" ||
             (known == "encoding" && name.starts_with("variant"));
    });
    if (axis == axes.end()) {
      throw InputError(where, fmt::format("unknown axis {}; {}", quote(name), suggest(name, axes)));
    }
    terms.push_back({static_cast<std::size_t>(axis - axes.begin()), piece.substr(equals + 1)});
  }
  return terms;
}

bool matches(const Term& term, const std::string& name) {
  const std::string glob(trim(term.glob));
  const bool bare_budget = name_columns()[term.column] == "budget" && name.starts_with(glob + " ");
  return name == glob || bare_budget || ::fnmatch(glob.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
}

}  // namespace

Tasks match_tasks(const FolderPlan& plan, const std::string& pattern) {
  std::map<Task, std::vector<std::string>> named;
  for (const Task& task : all_tasks(plan)) {
    named[task] = name_cells(undecided_run(plan, task));
  }
  const Location where{"--only " + quote(pattern)};
  std::map<std::size_t, std::set<std::string>> accepted;  // by column
  for (const Term& term : read_terms(pattern, where)) {
    std::set<std::string> names;
    for (const auto& [task, cells] : named) {
      names.insert(cells[term.column]);
    }
    std::vector<std::string> found;
    std::ranges::copy_if(names, std::back_inserter(found),
                         [&](const std::string& name) { return matches(term, name); });
    const std::string& axis = name_columns()[term.column];
    if (found.empty()) {
      throw InputError(where,
                       fmt::format("no {} matches {}; {}", axis, quote(term.glob),
                                   term.glob.find(',') == std::string::npos
                                       ? suggest(term.glob, {names.begin(), names.end()})
                                       : fmt::format("for several, write {0}=A,{0}=B", axis)));
    }
    accepted[term.column].insert(found.begin(), found.end());
  }
  Tasks matched;
  for (const auto& entry : named) {
    // A challenge brings its cell's seeds with it, which naming a seed does not ask for.
    const bool by_seed = accepted.contains(kAxes.size() + 1);
    if ((!by_seed || entry.first.kind != Task::Kind::challenge) &&
        std::ranges::all_of(accepted, [&](const auto& axis) {
          return axis.second.contains(entry.second[axis.first]);
        })) {
      matched.insert(entry.first);
    }
  }
  if (matched.empty()) {
    throw InputError(where, "no run has all of these at once; `posweep plan` lists the runs");
  }
  return matched;
}

}  // namespace posweep
