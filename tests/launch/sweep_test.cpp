#include <algorithm>

#include "launch/folder/run_config.h"
#include "launch/sweep/superseded.h"
#include "support/files.h"
#include "support/text.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

using Names = std::vector<std::string>;

TEST_F(SweepTest, NeedsOnlyDatasetsAndEncodings) {
  const Sweep sweep = read("encodings: RoPE");
  ASSERT_EQ(sweep.cells.size(), 1);
  const SweepCell& cell = sweep.cells[0];
  EXPECT_EQ(sweep.name, "sweep");
  EXPECT_EQ(cell.name.encoding, "rope");
  EXPECT_EQ(cell.name.levels[Axis::size], "2x64");
  EXPECT_EQ(cell.name.levels[Axis::budget], "1000 steps");
  EXPECT_EQ(cell.spec.seq_len, 256);
  EXPECT_EQ(cell.seeds, (std::vector<std::int64_t>{1, 2, 3}));
}

TEST_F(SweepTest, EachLayerOutranksTheOneBelow) {
  const std::string text = R"(
encodings: rope
sizes: [{name: baevski-247m, train: {clip: 3, beta1: 0.3}}]
train: {warmup: 2, clip: 2, beta1: 0.2}
)";
  const RunSpec spec = read(text, {"train.beta1=0.4"}).cells[0].spec;
  const TrainOptions& train = spec.train;
  EXPECT_EQ(spec.resolved.at("train").at("beta2").as_number(""), 0.95);
  EXPECT_EQ(train.lr, 1);
  EXPECT_EQ(train.warmup, 2);
  EXPECT_EQ(train.clip, 3);
  EXPECT_EQ(spec.resolved.at("train").at("beta1").as_number(""), 0.4);
}

TEST_F(SweepTest, ASizeIsAPresetUnlessItHasItsOwnShape) {
  const Sweep sweep = read(R"(
encodings: rope
sizes:
  - 100K
  - {name: 10m, layers: 1, width: 32}
  - {name: 125m, heads: 6}
  - {name: wide, preset: 1m, width: 256}
  - {layers: 3, model: {width: 48}}
)");
  EXPECT_EQ(sweep.names.levels[Axis::size], (Names{"100k", "10m", "125m", "wide", "3x48"}));
  std::vector<std::array<std::int64_t, 3>> shapes;
  shapes.reserve(sweep.cells.size());
  for (const SweepCell& cell : sweep.cells) {
    shapes.push_back({cell.spec.model.layers, cell.spec.model.width, cell.spec.model.heads});
  }
  EXPECT_EQ(shapes,
            (decltype(shapes){{2, 64, 2}, {1, 32, 4}, {12, 768, 6}, {5, 256, 4}, {3, 48, 4}}));
}

TEST_F(SweepTest, TwoAxesMayAgreeButNotDiffer) {
  const auto with = [](const std::string& size, const std::string& encoding) {
    return "sizes: [{name: 100k, " + size + "}]\nencodings: [{name: rope, " + encoding + "}]";
  };
  EXPECT_EQ(read(with("train: {lr: 2e-3}", "train: {lr: 0.002}")).cells[0].lr, 0.002);
  const std::string differing = with("train: {lr: 2e-3}", "train: {lr: 3e-3}");
  EXPECT_TRUE(refuses([&] { read(differing); }, {"sweep.yaml:3", "train.lr", "sweep.yaml:2"}));
  EXPECT_EQ(read(differing, {"train.lr=0.5"}).cells[0].lr, 0.5);
  EXPECT_TRUE(refuses([&] { read(with("train: {steps: 5}", "train: {tokens: 5}")); }, {"budget"}));
  EXPECT_TRUE(refuses([&] { read(with("seeds: 1", "seeds: [1, 2]")); }, {"two axes set seeds"}));
  EXPECT_TRUE(refuses([&] { read(with("heads: 2", "model: {heads: 4}")); }, {"model.heads"}));
}

TEST_F(SweepTest, ABudgetReplacesOneOfAnotherUnit) {
  const std::string text = R"(
encodings: rope
sizes: [100k, {name: 300k, train: {tokens_per_param: 20}}, {name: 1m, train: {tokens: 1e9}}]
train: {steps: 2_000}
)";
  EXPECT_EQ(read(text).names.levels[Axis::budget],
            (Names{"2000 steps", "20 tokens/param", "1e+09 tokens"}));
  EXPECT_EQ(read(text, {"train.tokens=1234567"}).names.levels[Axis::budget],
            Names{"1234567 tokens"});
}

TEST_F(SweepTest, RunsFollowTheFileWithBudgetsAsAnAxis) {
  const Plan plan = plan_of("encodings: [t5, none]\nseeds: [7, 2]\ntrain: {steps: [20, 10]}");
  Names order;
  for (const CurrentRun& row : rows_of(plan)) {
    const ListedRun& run = row.run;
    order.push_back(std::to_string(run.size.steps) + run.name().encoding +
                    std::to_string(run.seed));
  }
  EXPECT_EQ(order, (Names{"20t57", "20t52", "20none7", "20none2", "10t57", "10t52", "10none7",
                          "10none2"}));
}

TEST_F(SweepTest, LongerRunsAreAlsoScoredAtTheShortestLength) {
  const Sweep sweep =
      read("encodings: rope\nseq_lens: [64, 16, {len: 32, eval: {lengths: [128]}}]");
  using Lengths = std::vector<std::int64_t>;
  EXPECT_EQ(sweep.cells[0].spec.eval.lengths, Lengths{16});
  EXPECT_EQ(sweep.cells[1].spec.eval.lengths, Lengths{});
  EXPECT_EQ(sweep.cells[2].spec.eval.lengths, (Lengths{128, 16}));
}

TEST_F(SweepTest, SetReplacesAxesAndSeedsOfEntries) {
  const Sweep sweep =
      read("encodings: rope\nsizes: [{name: 100k, seeds: [4, 5]}]",
           {"seeds=9", "encodings=[t5, {name: b, type: rope}]", "name=a=b", "report.margin=0.5"});
  EXPECT_EQ(sweep.names.encodings, (Names{"t5", "b"}));
  EXPECT_EQ(sweep.cells[0].seeds, std::vector<std::int64_t>{9});
  EXPECT_EQ(sweep.name, "a=b");
  EXPECT_EQ(sweep.report.margin, 0.5);
}

TEST_F(SweepTest, TheTuningSeedIsNoneOfTheSeeds) {
  EXPECT_EQ(read("encodings: rope").tuning_seed, 0);
  EXPECT_EQ(read("encodings: [rope, {name: t5, seeds: 2}]\nseeds: [0, 1]").tuning_seed, 3);
}

TEST_F(SweepTest, RefusesBadFilesWithLineAndFix) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"encodings: rope\nseed: 1", "sweep.yaml:3", "did you mean 'seeds'"},
      {"encodings: rope\nlr: 0.1", "sweep.yaml:3", "train.lr"},
      {"encodings: rope\nencodings: t5", "sweep.yaml:3", "repeated"},
      {"encodings:\n- rope\n- alibee", "sweep.yaml:4", "did you mean 'alibi'"},
      {"encodings: [rope, RoPE]", "sweep.yaml:2", "twice"},
      {"encodings: [rope, null]", "sweep.yaml:2", "'none'"},
      {"encodings: [{base: 5}]", "sweep.yaml:2", "no type"},
      {"encodings: [{name: '', type: rope}]", "sweep.yaml:2", "name"},
      {"encodings: []", "sweep.yaml:2", "at least one"},
      {"sizes: 1m", "sweep.yaml", "'encodings' is missing"},
      {"encodings: rope\nsizes: [124m]", "sweep.yaml:3", "did you mean '125m'"},
      {"encodings: rope\nsizes: [{name: big}]", "sweep.yaml:3", "unknown size"},
      {"encodings: rope\nsizes: [{layer: 3}]", "sweep.yaml:3", "did you mean 'layers'"},
      {"encodings: rope\nsizes:\n- 1m\n- {width: 50, heads: 4}", "sweep.yaml:5", "do not divide"},
      {"encodings: rope\nsizes: 10m\nmodel: {width: 64}", "sweep.yaml:3", "6 heads"},
      {"encodings: rope\nseeds: [1, 2, 1.0]", "sweep.yaml:3", "twice"},
      {"encodings: rope\nseeds: -1", "sweep.yaml:3", "at least 0"},
      {"encodings: rope\ntuning_seed: 2", "sweep.yaml:3", "try 0"},
      {"encodings: rope\nseq_lens: [1k, 1000]", "sweep.yaml:3", "twice"},
      {"encodings: rope\nseq_lens: [64, 0]", "sweep.yaml:3", "at least 1"},
      {"encodings: rope\nseq_lens: [64, 96]\ntrain: {batch_tokens: 64}", "sweep.yaml:4",
       "length 96"},
      {"encodings: rope\ntrain: {lr: [1e-3, 0.001]}", "sweep.yaml:3", "twice"},
      {"encodings: rope\ntrain: {lr: [1e-3, 0]}", "sweep.yaml:3", "above 0"},
      {"encodings: rope\ntrain: {steps: [1, 2], tokens: 5}", "sweep.yaml:3", "second budget"},
      {"encodings: rope\ntrain: {precision: bfloat16}", "sweep.yaml:3", "float32, bf16"},
      {"encodings: rope\ntrain: 5", "sweep.yaml:3", "map"},
      {"encodings: rope\nreport: {baseline: ropes}", "sweep.yaml:3", "did you mean 'rope'"},
  };
  for (const auto& given : cases) {
    EXPECT_TRUE(refuses([&] { read(given[0]); }, {given[1], given[2]})) << given[0];
  }
}

TEST_F(SweepTest, RefusesBadAssignmentsByTheirText) {
  for (const std::string bad : {"train.lr", "train.lr=", "train..lr=1", "train.rl=1", "trian.lr=1",
                                "train.lr=[", "train.lr.x=1", "encodings.base=1"}) {
    EXPECT_TRUE(refuses([&] { read("encodings: [rope]", {bad}); }, {"--set", bad})) << bad;
  }
}

TEST_F(SweepTest, RefusesTooManyRunsBeforeMakingThem) {
  std::string numbers = "1";
  for (int i = 2; i <= 1000; ++i) {
    numbers += "," + std::to_string(i);
  }
  EXPECT_TRUE(refuses(
      [&] {
        read("encodings: rope\nseeds: &n [" + numbers + "]\nseq_lens: *n\ntrain: {steps: *n}");
      },
      {"at most 50000 runs"}));
}

TEST_F(SweepTest, SpellingsNamesAndOrderDoNotChangeIds) {
  const Plan plain = plan_of("encodings: [rope, t5]\nseeds: [1, 2]\ntrain: {lr: 0.002, steps: 10}");
  const Plan other = plan_of(
      "seeds: [2, 1]\r\nsizes: [{name: x, layers: 2, train: {<<: &t {lr: 2e-3}, tokens: "
      "40_960}}]\r\n"
      "encodings: [T5, {name: 'a/b, c', type: RoPE, base: 1e4}]\r\neval: {every: 3}\r\n");
  ASSERT_EQ(rows_of(other).size(), 4);
  for (std::size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(rows_of(other)[i].run.id, rows_of(plain)[3 - i].run.id);
  }
  EXPECT_EQ(rows_of(other)[2].folder,
            "runs/text/len256/x/a_b__c-40960_tokens-seed2-" + rows_of(other)[2].run.id);
}

TEST_F(SweepTest, TwoNamesOfOneRunShareAFolder) {
  const Plan plan = plan_of("encodings: [rope, {name: same, type: rope, base: 10000}]\nseeds: 1");
  EXPECT_EQ(rows_of(plan)[0].folder, rows_of(plan)[1].folder);
  EXPECT_NE(plan.warnings.at(0).find("trained once and listed twice"), std::string::npos);
  EXPECT_TRUE(refuses(
      [&] { plan_of("encodings:\n- rope\n- {name: same, type: rope, eval: {max_tokens: 9}}"); },
      {"sweep.yaml:4", "two evaluations"}));
}

TEST_F(SweepTest, WarnsOfTooFewSeedsAtTheLargestSize) {
  const std::string text =
      "encodings: [rope, t5]\nseeds: [1, 2, 3, 4, 5]\ntrain: {steps: 5}\nsizes: [100k, 300k, ";
  EXPECT_EQ(plan_of(text + "1m]").warnings, Names{});
  EXPECT_EQ(plan_of(text + "{name: 1m, seeds: 1}]").warnings.size(), 1);
}

TEST_F(SweepTest, WarnsOfSettingsThatCannotBeMeant) {
  const auto warnings = [&](const Names& changes) {
    return join(plan_of("encodings: rope\ntrain: {steps: 10}", changes).warnings, "\n");
  };
  const std::vector<std::pair<Names, std::string>> cases = {
      {{"train.warmup=10"}, "train.warmup is 10 steps"},
      {{"train.warmup=9"}, ""},
      {{"train.warmup=8", "train.tokens_per_param=0.1"}, "has only 3"},
      {{"train.steps=100"}, "epochs of"},
      {{"train.momentum=0.5"}, "train.momentum has no effect where train.optimizer is adamw"},
      {{"train.momentum=0.5", "encodings=[t5, {type: rope, train: {optimizer: nesterov}}]"}, ""},
      {{"train.final_lr_ratio=0", "train.decay=constant"}, "final_lr_ratio has no effect"},
      {{"model.init_std=1", "model.init=t5"}, "init_std has no effect"},
      {{"model.init_std=1"}, ""},
      {{"model.adaptive_factor=2"}, "adaptive_factor has no effect"},
      {{"encodings=[t5, {type: rope, train: {batch_tokens: 512}}]"}, "5.12k tokens, but its rival"},
      {{"encodings=[t5, {type: rope, train: {batch_tokens: 512}}]", "train.tokens=8192"}, ""}};
  for (const auto& [changes, words] : cases) {
    const std::string found = warnings(changes);
    EXPECT_TRUE(words.empty() ? found.empty() : found.find(words) != std::string::npos)
        << changes[0] << ": " << found;
  }
}

TEST_F(SweepTest, AFolderKeepsItsTuningSeed) {
  const std::string text = "encodings: rope\ntrain: {lr: [0.1, 0.2]}\nseeds: ";
  out.create(Config::map());
  write_file(out.plan_path(), plan_text(plan_of(text + "[0, 1]").stored));
  const auto kept = [&](const std::string& seeds) {
    return keep_tuning_seed(read(text + seeds), out);
  };
  EXPECT_EQ(kept("[1, 3]").tuning_seed, 2);
  EXPECT_EQ(read_sweep(kept("[1, 3]").source).tuning_seed, 2);
  EXPECT_TRUE(refuses([&] { kept("[0, 1, 2]"); }, {"seed 2 chose the rates", "tuning_seed: 3"}));
  EXPECT_EQ(kept("[0, 1, 2]\ntuning_seed: 9").tuning_seed, 9);
}

TEST_F(SweepTest, NamesANoBreakSpaceAtItsLine) {
  for (const char* text : {"name:\u00a0a\nseeds: 1", "name: a\u00a0", "train: {lr:\u202f1}",
                           "\u00a0\u00a0name: a", "seeds: [1,\u00a02]", "name: a\u00a0# b"}) {
    EXPECT_TRUE(refuses([&] { read(std::string("# \u00a0\n") + text + "\nencodings: t5"); },
                        {"sweep.yaml:3", "no-break space"}))
        << text;
  }
  EXPECT_EQ(read("encodings: t5\nname: a\u00a0b").name, "a\u00a0b");
  EXPECT_EQ(read("encodings: t5\nname: 'a:\u00a0b'").name, "a:\u00a0b");
}

TEST_F(SweepTest, LimitsTheSettingsOfAllRunsTogether) {
  const std::string text = "encodings: rope\neval: {sample_prompt: " + std::string(900'000, 'a') +
                           "}\nseeds: &n [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]\n";
  EXPECT_EQ(read(text).cells.size(), 1);
  EXPECT_TRUE(refuses([&] { read(text + "train: {steps: *n}"); }, {"at most 100 MB"}));
}

TEST_F(SweepTest, AFolderIsOursOnlyByItsMark) {
  for (const char* name : {"scaling.csv", "forecast.csv", "report.json", "posweep.json"}) {
    const auto file = folder.write(std::string("out/") + name, "{\"mine\": 1}");
    EXPECT_TRUE(refuses([&] { out.check_usable(); }, {name}));
    std::filesystem::remove(file);
  }
  folder.write("out/posweep.json", "{\n  \"for");
  out.check_usable();
  out.create(Config::map());
  EXPECT_EQ(load_yaml(out.path() / "posweep.json").at("format").as_integer(""), 2);
}

TEST_F(SweepTest, OnlySelectsByGlobAndKeepsTheTuningRuns) {
  const Plan plan = plan_of(
      "encodings: [rope, {name: 'rope, [x]', type: rope, base: 9}, t5]\nseeds: [1, 2]\n"
      "train: {lr: [0.1, 0.2]}");
  const auto count = [&](const std::string& pattern) {
    return match_tasks(plan.stored, pattern).size();
  };
  EXPECT_EQ(count("encoding=RoPE*"), 8);
  EXPECT_EQ(count("encoding=rope, [x]"), 4);
  EXPECT_EQ(count("encodings=rope,encoding=t5,seed=2,budget=1000"), 2);
  EXPECT_TRUE(refuses([&] { count("encoding=rpe"); }, {"did you mean 'rope'"}));
  EXPECT_TRUE(refuses([&] { count("encoding=rope,t5"); }, {"encoding=A,encoding=B"}));
  EXPECT_TRUE(refuses([&] { count("sead=1"); }, {"did you mean 'seed'"}));
  EXPECT_TRUE(refuses([&] { count("rope"); }, {"AXIS=GLOB"}));
  const TaskGraph few = select(plan, match_tasks(plan.stored, "encoding=t5,seed=2"));
  EXPECT_EQ(few.selected.size(), 3);
}

TEST_F(SweepTest, SetReplacesAnEntryUnlessItsKeyIsDotted) {
  const auto run_of = [&](const std::string& written, const std::vector<std::string>& set = {}) {
    return rows_of(plan_of("encodings: " + written, set))[0].folder;
  };
  const std::string entry = "{type: rope, base: 5}";
  EXPECT_EQ(run_of(entry, {"encodings={type: rope}"}), run_of("rope"));
  EXPECT_EQ(run_of("[none, t5]", {"encodings={type: rope}"}), run_of("rope"));
  EXPECT_EQ(run_of("{type: rope}", {"encodings.base=5"}), run_of(entry));
  EXPECT_NE(run_of(entry), run_of("rope"));
  EXPECT_TRUE(refuses([&] { run_of("[none, t5]", {"encodings.name=rope"}); }, {"replaces whole"}));
}

TEST_F(SweepTest, NamesTheKeyThatSupersededARun) {
  const std::string text = "encodings: rope\nseeds: 1\ntrain: {steps: 10}";
  const Plan old = plan_of(text);
  const CurrentRun row = rows_of(old)[0];
  const RunFolder run = RunFolder(out.path() / row.folder);
  std::filesystem::create_directories(run.path());
  write_run_config(run, old.config_of(row.run, old.spec_of(row.run)));
  const auto reason = [&](const std::string& assignment) {
    const Plan plan = plan_of(text, {assignment});
    RunTracker tracker = plan.preview();
    const auto found = find_superseded(plan, tracker, out.find_run_folders());
    return found.empty() ? "kept" : found[0].reason;
  };
  EXPECT_EQ(reason("eval.every=2"), "kept");
  EXPECT_EQ(reason("train.lr=2e-3"), "train.lr changed from 0.001 to 0.002");
  EXPECT_EQ(reason("train.steps=20"), "train.steps changed from 10 to 20");
  EXPECT_EQ(reason("encodings={type: rope, base: 5}"), "encoding.base changed from 10000 to 5");
  EXPECT_EQ(reason("datasets.tokenizer=char"), "the dataset's text or tokenizer changed");
  EXPECT_EQ(reason("seeds=2"), "the sweep no longer lists them");
  EXPECT_EQ(rows_of(plan_of(text, {"encodings={name: new, type: rope}"}))[0].folder, row.folder);
}

}  // namespace
}  // namespace posweep::testing
