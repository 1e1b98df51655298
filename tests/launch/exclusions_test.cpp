#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/random.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

using Names = std::vector<std::string>;

std::string grid(const std::string& exclude) {
  return "seq_lens: [16, 32, 1000]\nsizes: [100k, 300k]\nencodings: [none, rope, alibi]\n"
         "exclude: " +
         exclude;
}

Names cell_names(const Sweep& sweep) {
  Names names;
  for (const SweepCell& cell : sweep.cells) {
    names.push_back(fmt::format("{} {} {}", cell.spec.seq_len, cell.name.levels[Axis::size],
                                cell.name.encoding));
  }
  return names;
}

TEST_F(SweepTest, AnExclusionNeedsAllOfItsAxesAndAnyOfTheirNames) {
  const std::string rules =
      "[{size: 300K, seq_len: [32, 1k]}, {encoding: [RoPE, alibi], size: 100k}]";
  EXPECT_EQ(cell_names(read(grid(rules))),
            (Names{"16 100k none", "16 300k none", "16 300k rope", "16 300k alibi", "32 100k none",
                   "1000 100k none"}));
  EXPECT_EQ(read(grid(rules), {"exclude=[]"}).cells.size(), 18);
  EXPECT_EQ(read(grid("")).cells.size(), 18);
}

TEST_F(SweepTest, SetReplacesAnExclusionWhole) {
  const std::string rule = "{size: 100k, encoding: rope}";
  for (const char* old : {"{size: 300k, seq_len: 32}", "[{size: 300k, seq_len: 32}]"}) {
    EXPECT_EQ(cell_names(read(grid(old), {"exclude=" + rule})), cell_names(read(grid(rule))));
  }
}

TEST_F(SweepTest, ExcludedCellsAreNotChecked) {
  const std::string text = R"(
sizes: [100k, {name: 300k, train: {lr: 1e-3}}]
encodings: [none, {name: rope, train: {lr: 2e-3}}]
)";
  EXPECT_TRUE(refuses([&] { read(text); }, {"two axes set train.lr"}));
  EXPECT_EQ(read(text + "exclude: {size: 300k, encoding: rope}").cells.size(), 3);
}

TEST_F(SweepTest, RefusesExclusionsThatCannotBeMeant) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{size: 300m}", "which is not in sizes"},
      {"{seq_len: long}", "exclude.seq_len"},
      {"{sizes: 300k}", "did you mean"},
      {"{seed: 1}", "seed"},
      {"{size: [], seq_len: 16}", "exclude.size is empty"},
      {"[{}]", "not trained together"},
      {"[size=300k]", "not trained together"},
      {"[{size: 300k}, {seq_len: 32}]", "leaves no run with seq_len '32'"},
      {"{dataset: text}", "no run at all"}};
  for (const auto& one : cases) {
    EXPECT_TRUE(refuses([&] { read(grid(one.first)); }, {"sweep.yaml:5", one.second})) << one.first;
  }
}

TEST_F(SweepTest, ExcludingAnyCellsLeavesTheOthersInOrder) {
  const Sweep whole = read(grid(""));
  const Names all = cell_names(whole);
  for (int trial = 0; trial < 20; ++trial) {
    Names rules;
    Names kept = all;
    for (int count = 0; count < 5; ++count) {  // fewer than the 6 cells of any one level
      const std::int64_t index = RandomKey(trial).below(std::ssize(all), count);
      const SweepCell& cell = whole.cells[index];
      rules.push_back(fmt::format("{{seq_len: {}, size: {}, encoding: {}}}", cell.spec.seq_len,
                                  cell.name.levels[Axis::size], cell.name.encoding));
      std::erase(kept, all[index]);
    }
    EXPECT_EQ(cell_names(read(grid(fmt::format("[{}]", fmt::join(rules, ", "))))), kept);
  }
}

}  // namespace
}  // namespace posweep::testing
