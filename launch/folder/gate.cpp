#include "launch/folder/gate.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace posweep {

RunList with_gates(RunList runs) {
  std::map<std::size_t, std::shared_ptr<Gate>> by_cell;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    ListedRun& run = runs[index];
    if (run.role == RunRole::tuning) {
      const auto gate = by_cell.emplace(run.cell, std::make_shared<Gate>()).first->second;
      gate->needs.push_back(index);
      run.opens = gate;
    } else if (run.role == RunRole::candidate) {
      run.gate = by_cell.at(run.cell);
    }
  }
  return runs;
}

Decision decide(const Gate& gate, const ListedRun& run, const RunList& runs,
                const FinalLoss& loss) {
  std::pair best(HUGE_VAL, HUGE_VAL);
  for (const std::size_t index : gate.needs) {
    const std::optional<double> found = loss(index);
    if (!found) {
      return Decision::wait;
    }
    best = std::min(best, std::pair(*found, runs[index].lr));
  }
  return run.lr == best.second ? Decision::run : Decision::skip;
}

}  // namespace posweep
