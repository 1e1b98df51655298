#include <fmt/format.h>

#include "datasets/source.h"
#include "support/yaml.h"
#include "tests/testing.h"
#include "tests/trainer/rig.h"
#include "trainer/optim/schedule.h"
#include "trainer/run/run_cost.h"

namespace posweep::testing {
namespace {

RunSpec spec_of(const std::string& settings) {
  return read_run_spec(parse_yaml(settings, "f.yaml"));
}

std::string id_of(const std::string& settings) { return run_id(spec_of(settings), "data"); }

// A change here orphans the finished runs in every user's sweeps.
TEST(RunIds, StayAsReleased) {
  EXPECT_EQ(id_of("{encoding: none}"), "26da08310785");
  EXPECT_EQ(id_of("{encoding: {type: rope, base: 5e5}, seed: 2, seq_len: 1024,"
                  " model: {layers: 12, width: 768, heads: 12, dropout: 0.1},"
                  " train: {tokens_per_param: 20, lr: 6e-4, precision: bf16}}"),
            "881c9b23fb12");
}

TEST(RunIds, IgnoreSpellingAndAllThatLeavesTheWeightsAlone) {
  const std::string plain = id_of("{encoding: rope}");
  for (const char* same :
       {"encoding: {type: RoPE, base: 1e4}", "encoding: rope, train: {lr: 1.0e-3}",
        "encoding: rope, train: {tokens: 4_096_000}",
        "encoding: rope, device: cpu, train: {micro_batch: 1, recompute: true}",
        "encoding: rope, eval: {stride: 2}, checkpoint: {every: 1}",
        "encoding: rope, parallel: {ranks_per_run: 8, shard_optimizer: true}"}) {
    EXPECT_EQ(id_of(std::string("{") + same + "}"), plain) << same;
  }
  for (const char* other :
       {"seed: 2", "seq_len: 128", "model: {dropout: 0.1}", "train: {steps: 999}",
        "train: {precision: bf16}", "train: {batch_tokens: 8192}"}) {
    EXPECT_NE(id_of(std::string("{encoding: rope, ") + other + "}"), plain) << other;
  }
  EXPECT_NE(run_id(spec_of("{encoding: rope}"), "other data"), plain);
}

TEST(RunSpecs, RefuseWhatCannotWork) {
  const auto reading = [](const std::string& settings) {
    return [settings] { spec_of(settings); };
  };
  EXPECT_TRUE(refuses(reading("encoding: none\nmodel: {width: 100, heads: 3}"),
                      {"f.yaml:2", "divide", "102"}));
  EXPECT_TRUE(refuses(reading("encoding: alibl"), {"f.yaml:1", "did you mean 'alibi'?"}));
  EXPECT_TRUE(refuses(reading("encoding: ~"), {"write 'none'"}));
  EXPECT_TRUE(refuses(reading("encoding: {type: rope, bsae: 2}"), {"did you mean 'base'?"}));
  EXPECT_TRUE(refuses(reading("encoding: none\ntrain: {steps: 1, tokens: 1}"), {"second budget"}));
  EXPECT_TRUE(
      refuses(reading("encoding: none\ntrain: {batch_tokens: 1000}"), {"multiple", "1024"}));
}

TEST(Presets, HaveThePublishedSizes) {
  for (const auto& [name, count] : {std::pair{"125m", 85'056'000},
                                    {"350M", 302'311'424},
                                    {"760m", 679'959'552},
                                    {"1.3b", 1'208'602'624},
                                    {"100k", 100'096}}) {
    const Config settings = find_preset(name)->merged_with(parse_yaml("encoding: learned", ""));
    EXPECT_EQ(run_cost(read_run_spec(settings), 50257).non_embedding_params, count);
  }
}

TEST(Budgets, InTokensAParameterAreTheSameForEveryEncoding) {
  const auto cost = [](const std::string& encoding) {
    return run_cost(spec_of("{encoding: " + encoding + ", train: {tokens_per_param: 20}}"), 256);
  };
  EXPECT_EQ(cost("none").params, 116'480);
  EXPECT_EQ(cost("none").steps, 569);  // 20 x 116,480 / 4096, rounded up
  EXPECT_EQ(cost("learned").params, 116'480 + (256 * 64));
  EXPECT_EQ(cost("learned").steps, 569);
}

TEST(Costs, CountOnlyThePairsThatAttentionSees) {
  const auto pairs = [](const std::string& settings, const Dataset* data = nullptr) {
    const RunCost cost = run_cost(spec_of("{seq_len: 100, " + settings + "}"), 256, 1, data);
    return (cost.flops_per_token / 6 / 64) - (256 + (2 * 12 * 64));
  };
  EXPECT_EQ(pairs("encoding: rope"), 200);
  EXPECT_EQ(pairs("encoding: rope, model: {window: 10}"), 2 * 19);
  EXPECT_EQ(pairs("encoding: {type: hybrid, parts: [{type: rope, layers: 0, window: 10}]}"), 119);

  const TemporaryFolder folder;
  std::string records;
  for (int document = 0; document < 500; ++document) {
    records += "{\"text\": \"123456789\"}\n";
  }
  folder.write("a.jsonl", records);
  ::setenv("POSWEEP_CACHE", folder.path().c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  const auto data =
      read_dataset_source(parse_yaml("{name: a, files: a.jsonl, tokenizer: byte-eot}", ""),
                          folder.path())
          ->prepare(100, 1);
  EXPECT_NEAR(pairs("encoding: rope, model: {document_mask: true}", data.get()), 2 * 10, 1.1);
}

TEST(Blocks, RefuseWhatHasNoMeaning) {
  for (const auto& [settings, words] :
       {std::pair{"encoding: stick-breaking, model: {sinks: true}", "model.sinks"},
        {"encoding: rope, model: {kv_heads: 3}", "one of 1, 2, 4"},
        {"encoding: {type: hybrid, parts: [rope, pope]}", "both pope and rope in layer 0"},
        {"encoding: {type: hybrid, parts: [{type: rope, window: 4}, {type: t5, window: 0}]}",
         "windows differ"},
        {"encoding: {type: hybrid, parts: [{type: learned, window: 4}]}", "remove window"},
        {"encoding: {type: hybrid, parts: [{type: rope, window: -1}]}", "window"}}) {
    EXPECT_TRUE(refuses([&] { spec_of(std::string("{") + settings + "}"); }, {words}));
  }
  EXPECT_TRUE(refuses(
      [] {
        check_document_mask(spec_of("{encoding: rope, model: {document_mask: true}}"), {},
                            patterned_tokens().get());
      },
      {"would do nothing", "end_of_text"}));
}

TEST(Schedules, WarmUpThenDecay) {
  const auto rate = [](const std::string& decay, std::int64_t step) {
    return learning_rate(
        spec_of("{encoding: none, train: {lr: 1, warmup: 10, decay: " + decay + "}}").train, step,
        110);
  };
  EXPECT_DOUBLE_EQ(rate("cosine", 1), 0.1);
  EXPECT_DOUBLE_EQ(rate("cosine", 10), 1);
  EXPECT_NEAR(rate("cosine", 35), 0.868198, 1e-6);
  EXPECT_DOUBLE_EQ(rate("cosine", 110), 0.1);
  EXPECT_DOUBLE_EQ(rate("linear", 35), 0.775);
  EXPECT_DOUBLE_EQ(rate("constant", 110), 1);
}

TEST(WorkPlans, ShrinkTheMicroBatchToFitMemory) {
  const RunSpec spec = spec_of(
      "{encoding: rope, seq_len: 2048, model: {layers: 24, width: 2048, heads: 32},"
      " train: {batch_tokens: 262144}}");
  const MemoryModel memory(spec, 1'300'000'000, 50257, 1);
  const WorkPlan plan = plan_work(spec, memory, {.gpu = true, .memory_bytes = 80e9});
  EXPECT_GT(plan.micro_batch, 1);
  EXPECT_LT(memory.peak_bytes(plan), 80e9);
  EXPECT_GT(memory.peak_bytes({1, 2 * plan.micro_batch}), 0.7 * 80e9);
}

TEST(Training, GivesTheSameLossesForAnyMicroBatchAndThreads) {
  const auto losses = [](int micro_batch, int threads, std::int64_t workers) {
    const std::string train =
        "{steps: 30, batch_tokens: 84, micro_batch: " + std::to_string(micro_batch) + "}";
    return Rig(small_spec("{model: {dropout: 0.1, attention_dropout: 0.1}, train: " + train + "}"),
               {.dataset = with_ignored_targets(patterned_tokens()),
                .threads = threads,
                .workers = workers})
        .train();
  };
  const std::vector<double> whole = losses(7, 1, 1);
  EXPECT_LT(whole.back(), whole.front() - 0.1);
  for (const auto& split : {losses(1, 1, 1), losses(3, 2, 1), losses(2, 2, 2), losses(0, 3, 3)}) {
    for (std::size_t step = 0; step < whole.size(); ++step) {
      EXPECT_NEAR(split[step], whole[step], 1e-5);
    }
  }
}

TEST(Training, InBf16FollowsFloat32) {
  for (const std::string& device : devices()) {
    const auto losses = [&](const std::string& precision) {
      return Rig(small_spec(fmt::format("{{device: {}, train: {{steps: 30, precision: {}}}}}",
                                        device, precision)))
          .train();
    };
    const std::vector<double> exact = losses("float32");
    const std::vector<double> rounded = losses("bf16");
    EXPECT_NE(rounded.back(), exact.back());
    EXPECT_NEAR(rounded.back(), exact.back(), 0.02);
    EXPECT_LT(rounded.back(), rounded.front() - 0.1);
  }
}

TEST(Training, InBf16OnACpuTakesOurKernelsAndStaysWithinOnePercentFor500Steps) {
  const auto losses = [&](const std::string& precision) {
    Rig rig(
        small_spec(fmt::format("{{seq_len: 32, model: {{width: 32}}, train: {{steps: 500, "
                               "batch_tokens: 256, precision: {}}}}}",
                               precision)));
    std::vector<double> all = rig.train();
    EXPECT_EQ(rig.replicas.model().attention_kernels(), "tiled");
    return all;
  };
  const std::vector<double> exact = losses("float32");
  const std::vector<double> rounded = losses("bf16");
  EXPECT_NE(rounded, exact);
  EXPECT_LT(exact.back(), exact.front() - 0.5);
  for (std::size_t step = 0; step < exact.size(); ++step) {
    EXPECT_NEAR(rounded[step] / exact[step], 1, 0.01) << step;
  }
}

}  // namespace
}  // namespace posweep::testing
