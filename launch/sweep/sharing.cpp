#include "launch/sweep/sharing.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "support/hash.h"

namespace posweep {

void share_trunk(std::vector<std::size_t> cells, Sweep& sweep) {
  const SweepCell& any = sweep.cells[cells[0]];
  const TrainOptions& train = any.spec.train;
  if (train.decay != Decay::wsd || (train.warmup > 0 && train.warmup < 1) || any.parent) {
    return;
  }
  std::ranges::sort(cells, {}, [&](std::size_t i) { return sweep.cells[i].spec.train.budget; });
  for (std::size_t i = 1; i < cells.size(); ++i) {
    sweep.cells[cells[i]].shorter = cells[i - 1];
  }
}

void share_weights(Sweep& sweep) {
  const auto evaluation = [](const SweepCell& cell) {
    const Config* options = cell.spec.evaluation_identity.find("encoding");
    return options == nullptr ? "" : options->canonical();
  };
  std::map<std::tuple<ByAxis<std::string>, std::string, std::optional<std::size_t>>, std::size_t>
      first_with;
  for (std::size_t index = 0; index < sweep.cells.size(); ++index) {
    SweepCell& cell = sweep.cells[index];
    const std::size_t first =
        first_with
            .try_emplace({cell.name.levels, cell.spec.identity.canonical() + cell.space.canonical(),
                          cell.parent},
                         index)
            .first->second;
    const SweepCell& original = sweep.cells[first];
    if (evaluation(cell) != evaluation(original) && cell.seeds == original.seeds && !cell.timed) {
      cell.parent = first;
      cell.copy = sha256(evaluation(cell)).substr(0, 12);
      cell.shorter.reset();
    }
  }
}

}  // namespace posweep
