// What a new folder tunes by default, and how a reversal is challenged. The losses are made up.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "launch/sweep/defaults.h"
#include "support/random.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

constexpr const char* kLadder = "sizes: [{name: l, width: 64}, {name: s, width: 16}]\n";

/// The loss of a run, without noise. A trial's `give_up_above` is left to the test.
using Surface = std::function<double(const ListedRun&)>;

double octaves_off(const ListedRun& run, const char* key, double best) {
  return std::log2(run.overrides.value_or(Overrides()).at(key) / best);
}

/// A gentle slope below the best rate, a steep one above, and then divergence.
double rate_cost(const ListedRun& run, double best) {
  const double off = octaves_off(run, kLearningRateKey, best);
  return off > 3 ? HUGE_VAL : (off < 0 ? 0.03 : 0.06) * off * off;
}

class TuningTest : public SweepTest {
 protected:
  Sweep in_new_folder(const std::string& text) const {
    SweepSource source = read(text).source;
    source.defaults = current_defaults(false);
    return read_sweep(source);
  }

  std::string space_of(const std::string& text, std::size_t cell = 0) const {
    return in_new_folder(text).cells.at(cell).space.text();
  }

  Plan new_plan(const std::string& text) const {
    Plan plan = fit_to_folder(prepare(list_tasks(in_new_folder(text), out), 1));
    for (CellPlan& cell : plan.stored.cells) {
      cell.bigram_loss.reset();
    }
    return plan;
  }

  /// Trains whatever can start, and gives each cell's runs. Decisions last if the folder exists.
  static std::vector<std::vector<ListedRun>> train(const Plan& plan, const Surface& surface,
                                                   double noise = 0.003) {
    std::map<std::string, double> losses;
    const auto result = [&](const ListedRun& run, const Measure& measure) -> std::optional<Metric> {
      if (!losses.contains(run.id)) {
        return std::nullopt;
      }
      return Metric{.value = measure.metric == kHalfwayLoss ? NAN : losses.at(run.id)};
    };
    const auto mode = std::filesystem::exists(plan.folder.path()) ? DecisionLog::Mode::write
                                                                  : DecisionLog::Mode::preview;
    Decisions decisions(plan.stored, DecisionLog(plan.folder.path(), mode), result,
                        std::bind_front(&Plan::resolve, &plan));
    const std::map<Task, int> stages = stages_of(plan.stored);
    for (std::size_t known = 1; std::exchange(known, losses.size()) != losses.size();) {
      decisions.refresh();
      std::map<std::string, double> more;
      for (const Task& task : plan.selected) {
        const Readiness readiness = decisions.readiness(task);
        EXPECT_EQ(readiness.kind == Readiness::Kind::waiting, !readiness.waits_for.empty());
        for (const Task& other : readiness.waits_for) {
          EXPECT_TRUE(stages.at(other) < stages.at(task) || task.is_trial());
        }
        if (const ListedRun run = decisions.run(task); readiness.kind == Readiness::Kind::ready) {
          more[run.id] = surface(run) + (noise * RandomKey().with(run.id).normal());
        }
      }
      losses.merge(more);
    }
    std::vector<std::vector<ListedRun>> runs;
    runs.reserve(plan.stored.cells.size());
    for (std::size_t cell = 0; cell < plan.stored.cells.size(); ++cell) {
      runs.push_back(decisions.runs_of(cell));
    }
    return runs;
  }

  /// The runs point into the plan, so it must outlive them.
  static void train(Plan&& plan, const Surface& surface, double noise = 0) = delete;

  static std::int64_t count(const std::vector<ListedRun>& runs, Task::Kind kind) {
    return std::ranges::count(runs, kind, [](const ListedRun& run) { return run.task.kind; });
  }
};

TEST_F(TuningTest, TheMainSettingIsTunedWithTheRateUnlessItIsWritten) {
  EXPECT_EQ(space_of("encodings: alibi"), "lr: auto; min_slope: auto");
  EXPECT_EQ(space_of("encodings: t5\ntrain: {lr: auto}"), "lr: auto; gain: auto");
  EXPECT_EQ(space_of("encodings: {type: hybrid, parts: [learned, rope]}"),
            "lr: auto; parts.0.scale: auto; parts.1.base: auto");
  EXPECT_EQ(space_of("encodings: dape"), "lr: auto; bias.lr_scale: auto");
  for (const char* entry : {"none", "{type: alibi, slope: 1}", "{type: rope, base: 1e4}",
                            "{type: alibi, min_slope: paper}"}) {
    EXPECT_EQ(space_of(std::string("encodings: ") + entry), "lr: auto");
  }
  EXPECT_EQ(space_of("encodings: t5\ntrain: {lr: 1e-3}"), "");
  EXPECT_EQ(read("encodings: t5\ntrain: {lr: auto}").cells[0].space.text(), "lr: auto");
  EXPECT_EQ(read("encodings: t5").cells[0].lr, 0.001);
}

TEST_F(TuningTest, AnyNumberTakesAListOrAuto) {
  EXPECT_EQ(space_of("variants: {encoding: {type: rope, base: auto}, model: {window: [64, 128]}}\n"
                     "train: {lr: 1e-3, weight_decay: auto}"),
            "base: auto; model.window: 2 values; train.weight_decay: auto");
  EXPECT_TRUE(refuses([&] { in_new_folder("encodings: rope\ntrain: {beta2: auto}"); },
                      {"sweep.yaml:3", "train.beta2 has no range"}));
  EXPECT_TRUE(refuses([&] { in_new_folder("encodings: rope\nmodel: {heads: [4, 5]}"); },
                      {"do not divide"}));
  EXPECT_TRUE(refuses([&] { in_new_folder("encodings: rope\nvariants: rope"); }, {"keep one"}));
  EXPECT_TRUE(refuses([&] { in_new_folder("variants: {name: a, type: t5}"); },
                      {"unknown key 'type' in a variant"}));
}

TEST_F(TuningTest, TheDefaultRateIsCarriedOnlyUnderMup) {
  const Sweep sweep = in_new_folder(kLadder + std::string("encodings: rope"));
  EXPECT_EQ(sweep.cells[0].starts_from, 1);
  EXPECT_TRUE(sweep.cells[0].spec.train.mup.value_or(MupBase()).covers_encodings);
  for (const char* more :
       {"model: {norm_place: post}", "train: {parametrization: standard}", "train: {lr: auto}"}) {
    const SweepCell large =
        in_new_folder(kLadder + std::string("encodings: rope\n") + more).cells[0];
    EXPECT_TRUE(large.searches() && !large.starts_from) << more;
  }
}

TEST_F(TuningTest, ASecondStageKeepsWhatItsParentWasTunedTo) {
  const Sweep sweep =
      in_new_folder("seq_lens: [16, {len: 32, continues: 16, train: {lr: 1e-4}}]\nencodings: rope");
  EXPECT_EQ(sweep.cells[1].space.text(), "base: auto");
  EXPECT_EQ(sweep.cells[1].choice_from, 0);
  EXPECT_TRUE(sweep.cells[1].spec.train.mup);
  const std::string pair =
      "encodings: [{type: rope, base: 77}, {name: on, type: rope, continues: rope}]";
  EXPECT_EQ(in_new_folder(pair).cells[1].spec.encoding.at("base").scalar(), "77");
  EXPECT_TRUE(
      refuses([&] { in_new_folder(pair + "\ntrain: {flops: 1e12}"); }, {"both stages together"}));
}

TEST_F(TuningTest, TheSearchGoesPastItsFirstValues) {
  const Plan plan = new_plan("encodings: t5");
  for (const auto& [rate, gain] : {std::pair(0.004, 16.0), {0.02, 200}, {0.001, 1}, {0.0002, 16}}) {
    const Surface surface = [&](const ListedRun& run) {
      return rate_cost(run, rate) + (0.004 * std::pow(octaves_off(run, "encoding.gain", gain), 2));
    };
    const std::vector<ListedRun> runs = train(plan, surface)[0];
    EXPECT_LT(surface(runs.back()), 0.02) << rate << " " << gain;
    EXPECT_EQ(count(runs, Task::Kind::seed), 3);
    EXPECT_LE(runs.size(), 3 + kMaxTuningRuns);
  }
}

TEST_F(TuningTest, TheRateFollowsItsDriftUpTheLadder) {
  std::filesystem::create_directories(out.path());
  for (const double middle : {0.002, 0.008, 0.032}) {
    const std::string sizes =
        fmt::format("encodings: none\ntrain: {{clip: {}}}\n", middle) +
        "sizes: [{name: l, width: 96}, {name: s, width: 16}, {name: m, width: 32}";
    const Surface surface = [&](const ListedRun& run) {
      return rate_cost(run, run.name().levels[Axis::size] == "s" ? 0.008 : middle);
    };
    const Plan plan = new_plan(sizes + "]");
    const auto runs = train(plan, surface, 0);
    EXPECT_LT(surface(runs[0].back()), 0.01) << middle;
    EXPECT_EQ(count(runs[0], Task::Kind::trial), 0);
    EXPECT_LE(count(runs[2], Task::Kind::trial), kMaxAdjustingRuns);

    // No added size takes a finished run away, and each choice still has the trials that made it.
    for (const char* width : {"8", "24", "64", "128"}) {
      const Plan longer = new_plan(sizes + ", {name: added, width: " + width + "}]");
      const auto again = train(longer, surface, 0);
      for (std::size_t cell = 0; cell < runs.size(); ++cell) {
        EXPECT_EQ(again[cell].size(), runs[cell].size()) << width;
        EXPECT_EQ(again[cell].back().id, runs[cell].back().id) << width;
        EXPECT_GT(count(again.at(longer.stored.tuning_cell(cell).value_or(99)), Task::Kind::trial),
                  0)
            << width;
      }
    }
  }
}

TEST_F(TuningTest, AReversalThatTuningUndoesGetsNoSeeds) {
  const Plan plan = new_plan(kLadder + std::string("encodings: [none, t5]"));
  // t5 is the better at both sizes, but the large one wants a much higher gain.
  const auto runs = train(plan, [](const ListedRun& run) {
    const double best = run.name().levels[Axis::size] == "l" ? 256 : 8;
    const bool t5 = run.name().encoding == "t5";
    return rate_cost(run, 0.004) +
           (t5 ? 0.012 * std::pow(octaves_off(run, "encoding.gain", best), 2) : 0.1);
  });
  const std::vector<ListedRun>& large = runs[1];
  EXPECT_GT(large.back().overrides.value_or(Overrides()).at("encoding.gain"), 100);
  EXPECT_EQ(count(large, Task::Kind::seed), 6);  // The three that it replaced stay listed.
  EXPECT_EQ(large.back().seed, 3);
  for (const std::vector<ListedRun>& cell : runs) {
    EXPECT_GT(count(cell, Task::Kind::challenge), 0);
    EXPECT_LE(std::ssize(cell) - count(cell, Task::Kind::seed), kMaxTuningRuns);
  }
}

TEST_F(TuningTest, OnlyThePairThatReversesGetsMoreRuns) {
  const Surface surface = [](const ListedRun& run) {
    const bool large = run.name().levels[Axis::size] == "l";
    const std::map<std::string, double> level = {
        {"none", 1}, {"t5", large ? 0 : 0.1}, {"rope", large ? 0.1 : 0}};
    return rate_cost(run, 0.004) + level.at(run.name().encoding);
  };
  for (const auto& [seeds, last] : {std::pair("", 8), {"seeds: [1, 2, 3]", 3}}) {
    const Plan plan = new_plan(kLadder + std::string("encodings: [none, t5, rope]\n") + seeds);
    for (const std::vector<ListedRun>& cell : train(plan, surface)) {
      const bool in_pair = cell[0].name().encoding != "none";
      EXPECT_EQ(cell.back().seed, in_pair ? last : 3);
      EXPECT_EQ(count(cell, Task::Kind::challenge) > 0, in_pair);
    }
  }
}

TEST_F(TuningTest, RivalsGetEqualTokensOrEqualFlops) {
  const std::string rivals =
      "variants: [{name: a}, {name: b, model: {ffn_width: 512}}, {name: c, train: {optimizer: "
      "muon}}]\n";
  const Plan by_params = new_plan(rivals + "train: {lr: 1e-3, tokens_per_param: 20}");
  const Plan by_flops = new_plan(rivals + "train: {lr: 1e-3, flops: 1e13}");
  for (std::size_t cell = 1; cell < 3; ++cell) {
    EXPECT_EQ(by_params.costs[cell].tokens, by_params.costs[0].tokens);
    EXPECT_LT(by_flops.costs[cell].tokens, by_flops.costs[0].tokens);
    EXPECT_NEAR(by_flops.stored.cells[cell].runs.size.flops(), 1e13, 1e10);
  }
  for (const std::string& caveat : plan_caveats(by_flops)) {
    EXPECT_EQ(caveat.find("unequal"), std::string::npos) << caveat;
  }
}

}  // namespace
}  // namespace posweep::testing
