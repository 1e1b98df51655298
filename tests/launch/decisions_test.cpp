#include "launch/folder/decisions.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "launch/sweep/cost.h"
#include "support/random.h"
#include "tests/launch/sweeps.h"
#include "trainer/optim/update_rule.h"

namespace posweep::testing {
namespace {

using Kind = Readiness::Kind;

constexpr const char* kEverything = R"(
sizes: [{name: s, width: 16, heads: 2}, {name: m, width: 32, heads: 2}, {name: l, width: 64}]
encodings: [none, {type: rope, base: [10, 100, 1e4]}, t5, {name: drope, type: none, continues: rope}]
seeds: {min: 3, max: 8}
tune_at: {size: s}
train: {lr: auto, decay: wsd, warmup: 2, steps: [10, 20]}
)";

/// `none` and `t5` tie, with too much noise to show it. All are best at a rate of 0.004, and there
/// only those two beat a bigram model.
double made_up_loss(const ListedRun& run) {
  const std::map<std::string, double> level = {
      {"none", 0.5}, {"t5", 0.5}, {"rope", 3}, {"drope", 9}};
  return level.at(run.name().encoding) + (0.1 * std::pow(std::log2(*run.lr() / 0.004), 2)) +
         (run.options().empty() || run.options() == "base=100" ? 0 : 0.3) +
         (0.03 * RandomKey().with(run.id).normal());
}

using Losses = std::map<std::string, double>;  // by id

Decisions decisions_of(const Plan& plan, const Losses& losses, DecisionLog::Mode mode) {
  return {plan.stored, DecisionLog(plan.folder.path(), mode),
          [&losses](const ListedRun& run, const Measure&) {
            return losses.contains(run.id) ? std::optional(Metric{.value = losses.at(run.id)})
                                           : std::nullopt;
          },
          std::bind_front(&Plan::resolve, &plan)};
}

/// Finishes whatever can start, in an order that `key` draws. Two jobs take turns to look.
void train_all(const Plan& plan, RandomKey key, Losses& losses) {
  plan.folder.create(Config::map());
  std::array jobs = {decisions_of(plan, losses, DecisionLog::Mode::write),
                     decisions_of(plan, losses, DecisionLog::Mode::write)};
  const std::map<Task, int> stages = stages_of(plan.stored);
  for (int turn = 0;; ++turn) {
    Decisions& decisions = jobs.at(key.with("job").below(2, turn));
    decisions.refresh();
    std::vector<ListedRun> ready;
    for (const Task& task : plan.selected) {
      const Readiness readiness = decisions.readiness(task);
      if (readiness.kind == Kind::ready && !losses.contains(decisions.run(task).id)) {
        ready.push_back(decisions.run(task));
      }
      EXPECT_EQ(readiness.kind == Kind::waiting, !readiness.waits_for.empty());
      for (const Task& other : readiness.waits_for) {
        EXPECT_TRUE(stages.at(other) < stages.at(task) || task.is_trial());
      }
    }
    if (ready.empty()) {
      return;
    }
    const ListedRun& chosen = ready[key.below(std::ssize(ready), turn)];
    losses[chosen.id] = made_up_loss(chosen);
  }
}

/// The runs that a reader finds, which has no results and cannot work out any id.
std::map<std::string, ListedRun> stored_runs(const FolderPlan& plan, const SweepFolder& folder) {
  Decisions reader(plan, DecisionLog(folder.path()),
                   [](const ListedRun&, const Measure&) { return std::nullopt; }, {});
  std::map<std::string, ListedRun> runs;
  for (std::size_t cell = 0; cell < plan.cells.size(); ++cell) {
    for (const ListedRun& run : reader.runs_of(cell)) {
      runs[run.id] = run;
    }
  }
  return runs;
}

using DecisionsTest = SweepTest;

TEST_F(DecisionsTest, AreTheSameInAnyOrderAndReadBackWithoutResults) {
  const Plan plan = plan_of(kEverything);
  Losses first;
  Losses second;
  train_all(plan, RandomKey(1), first);
  std::filesystem::remove_all(out.path());
  train_all(plan, RandomKey(2), second);
  EXPECT_EQ(first, second);
  const FolderPlan stored = parse_plan(plan_text(plan.stored), "plan.json");
  EXPECT_EQ(plan_text(stored), plan_text(plan.stored));
  const auto runs = stored_runs(stored, out);
  EXPECT_TRUE(std::ranges::equal(std::views::keys(first), std::views::keys(runs)));

  std::map<std::string, int> seeds;
  for (const auto& [id, run] : runs) {
    EXPECT_EQ(run_id(plan.spec_of(run), plan.data[0].dataset->fingerprint()), id);
    const CellName& name = run.name();
    const std::string where = name.levels[Axis::size] + " " + name.levels[Axis::budget];
    if (run.task.is_trial()) {
      EXPECT_EQ(where, "s 20 steps");
      continue;
    }
    ++seeds[name.encoding + " " + where];
    EXPECT_NEAR(std::log2(*run.lr()), std::log2(0.004), 0.51);
    EXPECT_EQ(run.options(), name.encoding == "rope" ? "base=100" : "");
    EXPECT_EQ(run.parent_id.empty(), name.encoding != "drope");
  }
  for (const auto& [cell, count] : seeds) {
    const bool open = (cell.starts_with("none") || cell.starts_with("t5")) &&
                      cell.ends_with("20 steps") && cell.find(" m ") == std::string::npos;
    EXPECT_EQ(count, open ? 8 : 3) << cell;
  }
}

TEST_F(DecisionsTest, SurviveEveryEditThatLeavesTheirRunsSettingsAlone) {
  Losses losses;
  const Plan before = plan_of(kEverything);
  train_all(before, RandomKey(1), losses);
  const auto finished = stored_runs(before.stored, out);
  const Losses none;  // so that any decision that is made again has to wait
  for (const char* edit : {"eval.max_tokens=99", "report.margin=5", "report.headline.to=m",
                           "train.steps=[10, 20, 40]", "train.steps=[10]", "seeds.max=12",
                           "sizes=[{name: s, width: 16, heads: 2}, {name: m, width: 32, heads: 2}, "
                           "{name: l, width: 64}, {name: xl, width: 128}]",
                           "encodings=[alibi, t5, {type: rope, base: [1e4, 10, 100]}, none, "
                           "{name: drope, type: none, continues: rope}]"}) {
    const Plan after = plan_of(kEverything, {edit});
    Decisions decisions = decisions_of(after, none, DecisionLog::Mode::preview);
    std::set<CellName> cells;
    std::set<std::string> ids;
    for (std::size_t cell = 0; cell < after.stored.cells.size(); ++cell) {
      cells.insert(after.stored.cells[cell].name);
      for (const ListedRun& run : decisions.runs_of(cell)) {
        ids.insert(run.id);
      }
    }
    for (const auto& [id, run] : finished) {
      EXPECT_EQ(ids.contains(id), cells.contains(run.name())) << edit << describe_cell(run.name());
    }
  }
}

TEST_F(DecisionsTest, NoSeedsGoToAPairThatCanGetNoVerdict) {
  const std::string text =
      "sizes: [{name: s, width: 16, heads: 2}, {name: l, width: 32, heads: 2}]\n"
      "encodings: [none, t5]\nseeds: {min: 3, max: 5}\ntrain: {steps: 10, lr: 0.004}";
  const auto most_seeds = [&](const std::string& edit) {
    const Plan plan = plan_of(text, {edit});
    Losses losses;
    train_all(plan, RandomKey(1), losses);
    return decisions_of(plan, losses, DecisionLog::Mode::preview).seed_count(0);
  };
  EXPECT_EQ(most_seeds("train.lr=[0.001, 0.004]"), 3);
  EXPECT_EQ(most_seeds("train.lr=[0.001, 0.004, 0.016]"), 5);  // The same runs are now free.
  EXPECT_EQ(most_seeds("train.lr=1e-5"), 3);  // Both are worse than a bigram model.
  EXPECT_EQ(most_seeds("encodings=[{type: none, train: {batch_tokens: 512}}, t5]"), 3);
}

TEST_F(DecisionsTest, OfTwoJobsThatDecideAtOnceOnlyOneCounts) {
  out.create(Config::map());
  DecisionLog first(out.path(), DecisionLog::Mode::write);
  DecisionLog second(out.path(), DecisionLog::Mode::write);
  first.read("key");
  second.read("key");
  first.append("key", {.results = {{"a", HUGE_VAL}}, .choice = Overrides{{"train.lr", 0.1}}});
  second.append("key", {.choice = Overrides{{"train.lr", 0.2}}});
  ASSERT_EQ(second.read("key").size(), 1);
  EXPECT_EQ(second.read("key")[0].choice, (Overrides{{"train.lr", 0.1}}));
  EXPECT_EQ(second.read("key")[0].results.at("a"), HUGE_VAL);
}

TEST_F(DecisionsTest, NoDamageToAPlanGoesUnseen) {
  const std::string whole = plan_text(plan_of("encodings: [rope, t5]").stored);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(parse_plan(whole.substr(0, at), ""), DamagedPlan);
    EXPECT_THROW(parse_plan(std::string(whole).replace(at, 1, "#"), ""), DamagedPlan);
  }
}

TEST_F(DecisionsTest, BudgetsOnOneTrunkCostUnderTwoThirds) {
  const auto cost = [&](const std::string& decay) {
    const Plan plan = plan_of("encodings: rope\ntrain: {warmup: 10, steps: [100, 200, 400, 800]}",
                              {"train.decay=" + decay});
    RunTracker tracker = plan.preview();
    return hours_left(cost_runs(plan, tracker), 1).least;
  };
  EXPECT_NEAR(cost("wsd") / cost("cosine"), 940.0 / 1500, 1e-9);
}

TEST_F(DecisionsTest, ASlowEncodingCostsMoreHoursAndOpenSeedsARange) {
  const auto hours = [&](const std::string& text) {
    const Plan plan = plan_of(text);
    RunTracker tracker = plan.preview();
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
  const SearchSpace& space = sweep.cells[0].space;
  ASSERT_EQ(space.candidates().size(), 4);
  EXPECT_EQ(space.options_text(space.candidates()[1]), "parts.0.base=10 parts.1.buckets=16");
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
    return std::ranges::count_if(plan_of(text, assignments).stored.cells, &CellPlan::searches);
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
      "(rate_at_edge)(unequal_params)(unequal_tuning)(untuned)");
  EXPECT_EQ(names("train: {lr: auto}\nencodings: [rope, {type: t5, train: {batch_tokens: 65536}}]"),
            "(unequal_tokens)(unequal_tuning)(repeated_data)");
}

}  // namespace
}  // namespace posweep::testing
