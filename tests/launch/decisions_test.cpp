#include "launch/folder/decisions.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "launch/sweep/cost.h"
#include "support/random.h"
#include "tests/launch/sweeps.h"
#include "trainer/optim/update_rule.h"

namespace posweep::testing {
namespace {

using Kind = Decision::Kind;

constexpr const char* kEverything = R"(
sizes: [{name: s, width: 16, heads: 2}, {name: m, width: 32, heads: 2}, {name: l, width: 64}]
encodings: [none, {type: rope, base: [100, 1e4]}, t5, {name: drope, type: none, continues: rope}]
seeds: {min: 3, max: 8}
tune_at: {size: s}
train: {lr: auto, decay: wsd, warmup: 2, steps: [10, 20]}
)";

/// `none` and `t5` tie, with too much noise to show it. All are best at a rate of 0.004.
double made_up_loss(const ListedRun& run) {
  const std::map<std::string, double> level = {{"none", 3}, {"t5", 3}, {"rope", 1}, {"drope", 9}};
  return level.at(run.name.encoding) + (0.1 * std::pow(std::log2(run.lr / 0.004), 2)) +
         (0.3 * static_cast<double>(run.variant)) + (0.03 * RandomKey().with(run.id).normal());
}

/// Finishes whatever can start, in an order that `key` draws. Returns what was trained, by its id.
std::map<std::string, ListedRun> train_all(const RunList& runs, RandomKey key) {
  std::map<std::string, ListedRun> trained;
  std::map<std::size_t, double> losses;
  Decisions decisions(
      runs,
      [&](std::size_t index, const Measure&) {
        return losses.contains(index) ? std::optional(Metric{.value = losses[index]})
                                      : std::nullopt;
      },
      [](const ListedRun& run) { return run.id; });
  const std::vector<int> waves = waves_of(runs);
  for (int turn = 0;; ++turn) {
    decisions.refresh();
    std::vector<std::size_t> ready;
    for (std::size_t index = 0; index < runs.size(); ++index) {
      const Decision& decision = decisions.of(index);
      if (decision.kind == Kind::run && !losses.contains(index)) {
        ready.push_back(index);
      }
      EXPECT_EQ(decision.kind == Kind::wait, !decision.waits_for.empty());
      for (const std::size_t other : decision.waits_for) {
        EXPECT_TRUE(waves[other] < waves[index] || runs[index].role == RunRole::tuning);
      }
    }
    if (ready.empty()) {
      return trained;
    }
    const std::size_t chosen = ready[key.below(std::ssize(ready), turn)];
    losses[chosen] = made_up_loss(decisions.run(chosen));
    trained[decisions.run(chosen).id] = decisions.run(chosen);
  }
}

using DecisionsTest = SweepTest;

TEST_F(DecisionsTest, AreTheSameInAnyOrderAndFromTheStoredList) {
  const Plan plan = plan_of(kEverything);
  const auto first = train_all(plan.runs, RandomKey(1));
  const auto second = train_all(parse_run_list(run_list_text(plan.runs), ""), RandomKey(2));
  EXPECT_TRUE(std::ranges::equal(std::views::keys(first), std::views::keys(second)));

  std::map<std::string, int> seeds;
  for (const auto& [id, run] : first) {
    EXPECT_EQ(run_id(plan.spec_of(run), plan.data[0].dataset->fingerprint()), id);
    const std::string where = run.name.levels[Axis::size] + " " + run.name.levels[Axis::budget];
    if (run.role == RunRole::tuning) {
      EXPECT_EQ(where, "s 20 steps");
      continue;
    }
    ++seeds[run.name.encoding + " " + where];
    EXPECT_NEAR(std::log2(run.lr), std::log2(0.004), 0.51);
    EXPECT_EQ(run.variant, 0);
    EXPECT_EQ(run.parent_id.empty(), run.name.encoding != "drope");
  }
  for (const auto& [cell, count] : seeds) {
    const bool open = (cell.starts_with("none") || cell.starts_with("t5")) &&
                      cell.ends_with("20 steps") && cell.find(" m ") == std::string::npos;
    EXPECT_EQ(count, open ? 8 : 3) << cell;
  }
}

TEST_F(DecisionsTest, BudgetsOnOneTrunkCostUnderTwoThirds) {
  const auto cost = [&](const std::string& decay) {
    const Plan plan = plan_of("encodings: rope\ntrain: {warmup: 10, steps: [100, 200, 400, 800]}",
                              {"train.decay=" + decay});
    RunTracker tracker(out, plan.runs);
    return hours_left(cost_runs(plan, tracker), 1).least;
  };
  EXPECT_NEAR(cost("wsd") / cost("cosine"), 940.0 / 1500, 1e-9);
}

TEST_F(DecisionsTest, ASlowEncodingCostsMoreHoursAndOpenSeedsARange) {
  const auto hours = [&](const std::string& text) {
    const Plan plan = plan_of(text);
    RunTracker tracker(out, plan.runs);
    return hours_left(cost_runs(plan, tracker), 1);
  };
  EXPECT_GT(hours("encodings: path").least, 1.5 * hours("encodings: none").least);
  const CostRange range = hours("encodings: [none, rope]\nseeds: {min: 3, max: 12}");
  EXPECT_NEAR(range.most / range.least, 4, 1e-9);
}

TEST_F(DecisionsTest, OnlyNumbersWhereOneIsTakenAreTuned) {
  const Sweep sweep = read(
      "encodings: {type: hybrid, parts: [{type: rope, base: [10, 20], layers: [0, 1]}, "
      "{type: t5, buckets: [8, 16], gain: [2]}]}");
  ASSERT_EQ(sweep.cells[0].variants.size(), 4);
  EXPECT_EQ(sweep.cells[0].variants[1].options, "parts.0.base=10 parts.1.buckets=16");
}

TEST_F(DecisionsTest, RecipesFollowTheShapeAndYieldToTheFile) {
  const Sweep sweep = read(
      "encodings: rope\nsizes: {width: 96, heads: 6}\nmodel: {bias: true}\n"
      "recipes: [gpt2, Modern, {name: own, preset: llama, train: {optimizer: muon}}]");
  EXPECT_EQ(sweep.names.levels[Axis::recipe], (std::vector<std::string>{"gpt2", "modern", "own"}));
  for (const SweepCell& cell : sweep.cells) {
    EXPECT_TRUE(cell.spec.model.bias && !cell.spec.model.scale_embeddings);
  }
  const ModelOptions& modern = sweep.cells[1].spec.model;
  EXPECT_TRUE(modern.qk_norm && modern.document_mask && modern.norm == NormKind::rms);
  EXPECT_EQ(modern.kv_heads, 3);
  EXPECT_EQ(modern.ffn_width, 256);
  EXPECT_TRUE(sweep.cells[2].spec.train.rule->wants_matrices());
}

TEST_F(DecisionsTest, WhatHasNoMeaningIsRefused) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"encodings: rope\nrecipes: lama", "did you mean 'llama'"},
           {"encodings: rope\nseeds: {min: 5, max: 4}", "seeds.max must be at least 5"},
           {"encodings: [t5, {type: rope, seeds: {max: 9}}]\nseeds: {min: 3}",
            "add their seeds together"},
           {"encodings: rope\ntune_at: {size: 2x64}", "nothing to tune"},
           {"encodings: rope\ntune_at: {size: 9m}\ntrain: {lr: auto}", "not among the runs"},
           {"encodings: {type: rope, base: [10, 1e1]}", "twice"},
           {"encodings: {type: rope, scaling: yarn, eval_only: true, factor: [2, 4]}",
            "only in evaluation"},
           {"encodings: [{type: none, continues: rope}, rope]", "must come earlier"},
           {"encodings: [rope, {type: none, continues: rope, seeds: 9}]", "lack some of its seeds"},
           {"encodings: [rope, {type: none, continues: rope, train: {lr: auto}}]",
            "not tuned itself"},
           {"encodings: [rope, {type: none, continues: rope, model: {width: 32}}]",
            "has the shape"},
           {"encodings: [rope, {type: none, continues: rope}]\ncheckpoint: {keep: none}",
            "no weights"},
           {"encodings: rope\ntrain: {parametrization: mup, optimizer: nesterov}", "AdamW or Muon"},
           {"encodings: rope\nreport: {metric: accuracy}", "only generated tasks"},
           {"encodings: rope\nreport: {subset: Github}", "no dataset has"}}) {
    EXPECT_TRUE(refuses([&] { plan_of(text); }, {cause})) << text;
  }
}

TEST_F(DecisionsTest, TuneAtGivesWayToSet) {
  const std::string text =
      "sizes: [100k, 300k]\nencodings: rope\ntune_at: {size: 100k, budget: 10}\n"
      "train: {lr: auto, steps: [10, 20]}";
  const auto tuning_cells = [&](const std::vector<std::string>& assignments) {
    std::set<std::size_t> cells;
    for (const SweepCell& cell : plan_of(text, assignments).sweep.cells) {
      if (cell.rule.tuning_cell) {
        cells.insert(*cell.rule.tuning_cell);
      }
    }
    return cells.size();
  };
  EXPECT_EQ(tuning_cells({}), 1);
  EXPECT_EQ(tuning_cells({"sizes=[100K, 1m]"}), 1);
  EXPECT_EQ(tuning_cells({"sizes=[300k, 1m, 3m]"}), 3);
  EXPECT_EQ(tuning_cells({"train.steps=[4, 8]"}), 2);
  EXPECT_EQ(tuning_cells({"train.lr=1e-3"}), 0);
  EXPECT_TRUE(refuses([&] { tuning_cells({"sizes=1m", "tune_at.size=3m"}); }, {"not among"}));
}

TEST_F(DecisionsTest, APlanKnowsSomeCaveatsBeforehand) {
  const auto names = [&](const std::string& text) {
    std::string all;
    for (const std::string& line : plan_caveats(plan_of(text, {"train.steps=2"}))) {
      all += line.substr(line.find('('), line.find(')') - line.find('(') + 1);
    }
    return all;
  };
  const std::string sound = "sizes: [100k, 300k]\ntrain: {lr: auto}\nencodings: [rope, learned]\n";
  EXPECT_EQ(names(sound), "");
  EXPECT_EQ(names(sound + "tune_at: {size: 100k}"), "(untuned)");
  EXPECT_EQ(
      names("encodings: [rope, {type: t5, model: {ffn_width: 512}, train: {lr: [0.1, 0.2]}}]"),
      "(unequal_params)(unequal_tuning)(untuned)");
  EXPECT_EQ(names("train: {lr: auto}\nencodings: [rope, {type: t5, train: {batch_tokens: 65536}}]"),
            "(unequal_tokens)(unequal_tuning)(repeated_data)");
}

}  // namespace
}  // namespace posweep::testing
