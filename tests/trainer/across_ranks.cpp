// Tests that hold at any number of ranks. test_across_ranks.py runs them under mpirun.

#include <gtest/gtest.h>

#include "tests/testing.h"
#include "tests/trainer/encoding_cases.h"
#include "tests/trainer/rig.h"
#include "trainer/checkpoint/checkpoint.h"
#include "trainer/evaluation/score.h"

namespace posweep::testing {
namespace {

Communicator* world = nullptr;

constexpr const char* kDropout = "dropout: 0.1, attention_dropout: 0.1, activation_dropout: 0.1";

class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  static RunSpec spec_of(const std::string& settings) {
    return small_spec("{device: " + GetParam() + ", " + settings + "}");
  }

  /// Small buckets, so that several start during the backward pass.
  static void expect_same_as_alone(const std::string& settings, RigOptions options = {},
                                   double tolerance = 1e-5) {
    SCOPED_TRACE(settings);
    options.dataset = with_ignored_targets(options.dataset);
    Rig alone(spec_of(settings), options);
    const std::vector<double> expected = alone.train();
    options.group = world;
    options.bucket_values = 500;
    Rig together(spec_of(settings), options);
    const std::vector<double> losses = together.train();
    for (std::size_t step = 0; step < expected.size(); ++step) {
      EXPECT_NEAR(losses[step], expected[step], tolerance) << "step " << step + 1;
    }
  }
};

TEST_P(OnDevice, EveryEncodingTrainsAsOnOneRank) {
  for (const std::string& encoding : encoding_cases()) {
    expect_same_as_alone("encoding: " + encoding + ", model: {" + kDropout + "}");
  }
}

TEST_P(OnDevice, EveryWayOfSplittingTheWorkTrainsAsOnOneRank) {
  for (const char* settings : {
           "train: {micro_batch: 1, steps: 30}",
           "train: {recompute: true}, model: {dropout: 0.1}",
           "train: {batch_tokens: 12}",  // all ranks but one have no samples
           "train: {kernels: plain}, model: {tie_embeddings: false}",
           "parallel: {shard_optimizer: true}, train: {steps: 30}",
           "parallel: {shard_optimizer: true}, train: {optimizer: nesterov}",
           "model: {adaptive_cutoffs: [10, 36], adaptive_factor: 2}",  // a band that some ranks
                                                                       // never see
       }) {
    expect_same_as_alone(settings);
  }
  expect_same_as_alone("train: {batch_tokens: 84}", {.threads = 2, .workers = 2});
  // In bf16, a difference in the last bit of a sum can change how a factor is rounded.
  expect_same_as_alone("train: {precision: bf16}", {}, 5e-3);
  // Long enough for the bias to go by blocks.
  expect_same_as_alone("seq_len: 530, train: {precision: bf16, batch_tokens: 1060, steps: 2}", {},
                       5e-3);
}

/// Sums nothing, and keeps each bucket beside a copy of it from the moment when it was started.
class BucketRecorder final : public Collectives {
 public:
  std::string name() const override { return "recorder"; }
  void start_sum(const at::Tensor& values) override {
    started.emplace_back(values, values.clone());
  }
  void finish_sums() override {}
  void broadcast(const at::Tensor& /*values*/, int /*root*/) override {}

  std::vector<std::pair<at::Tensor, at::Tensor>> started;
};

TEST_P(OnDevice, BucketsStartInOneOrderAndOnlyOnceTheyAreFinal) {
  for (const char* settings :
       {"train: {micro_batch: 1}", "train: {recompute: true}, encoding: shaw",
        "train: {kernels: plain}", "train: {batch_tokens: 12}",
        "model: {adaptive_cutoffs: [10, 36], adaptive_factor: 2}"}) {
    Rig rig(spec_of(settings), {.group = world, .bucket_values = 100, .collectives = [] {
                                  return std::make_unique<BucketRecorder>();
                                }});
    rig.train_step.compute_gradients(1);
    rig.failures.throw_if_any_failed();
    std::int64_t end = rig.train_step.gradients().numel();
    for (const auto& [bucket, at_start] : dynamic_cast<BucketRecorder&>(*rig.collectives).started) {
      EXPECT_EQ(bucket.storage_offset() + bucket.numel(),
                std::exchange(end, bucket.storage_offset()))
          << settings;
      EXPECT_TRUE(bucket.equal(at_start)) << settings << " at " << end;
    }
    EXPECT_EQ(end, 0) << settings;
  }
}

TEST_P(OnDevice, TheBackwardPassReportsEachBlockAsItEnds) {
  const Rig rig(spec_of("model: {layers: 3}"));
  const Transformer& model = rig.replicas.model();
  const Batch batch = rig.batch(1);
  std::vector<std::string> reported;
  model.backpropagate(
      DeviceBatch(batch, rig.replicas.device(), RandomKey(), true), [&](std::size_t first) {
        reported.push_back(model.parameters()[first]->name.substr(0, 8));
        EXPECT_FALSE(model.parameters()[first - 1]->tensor.grad().any().item<bool>() &&
                     reported.size() < 3);
      });
  EXPECT_EQ(reported, (std::vector<std::string>{"blocks.2", "blocks.1", "blocks.0"}));
}

TEST_P(OnDevice, ValidationScoresEveryTokenOnce) {
  for (const std::int64_t tokens : {5, 80}) {  // one window, and seven
    const auto dataset = patterned_tokens(37, tokens);
    Rig alone(spec_of("seed: 1"), {.dataset = dataset});
    Rig together(spec_of("train: {micro_batch: 3}"), {.dataset = dataset, .group = world});
    const Rows rows = windows_of(*dataset, Split::valid, {12, 12});
    const LossSum sum = score(together.replicas, rows, together.process_group()).all;
    EXPECT_EQ(sum.targets, tokens - 1);
    EXPECT_NEAR(sum.mean(), score(alone.replicas, rows, alone.process_group()).all.mean(), 1e-6);
  }
}

TEST_P(OnDevice, MuonTakesTheSameStepsWhetherShardedOrNot) {
  const std::string muon = "model: {width: 32, kv_heads: 1}, train: {optimizer: muon}";
  Rig alone(spec_of(muon));
  Rig whole(spec_of(muon), {.group = world});
  Rig sharded(spec_of(muon + ", parallel: {shard_optimizer: true}"), {.group = world});
  EXPECT_NEAR(alone.train().back(), whole.train().back(), 1e-5);
  sharded.train();
  EXPECT_TRUE(sharded.replicas.values().equal(whole.replicas.values()));
}

TEST_P(OnDevice, AShardedCheckpointHoldsTheWholeState) {
  const TemporaryFolder folder;
  const std::string path = world->broadcast(folder.path() / "sharded.h5");
  Rig sharded(spec_of("parallel: {shard_optimizer: true}"), {.group = world});
  sharded.train();
  save_checkpoint(path, {}, sharded.replicas, &sharded.train_step, sharded.process_group());

  Rig whole(spec_of("seed: 2"));
  Rig sharded_again(sharded.spec, {.group = world});
  const IndexRange range = sharded.train_step.optimizer().range();
  for (const Rig* rig : {&whole, &sharded_again}) {
    load_checkpoint(path, rig->replicas, &rig->train_step);
    EXPECT_TRUE(rig->replicas.values().equal(sharded.replicas.values()));
    for (const auto& [name, state] : rig->train_step.optimizer().state()) {
      EXPECT_TRUE(
          state.narrow(0, range.first - rig->train_step.optimizer().range().first, range.count)
              .equal(sharded.train_step.optimizer().state().at(name)));
    }
  }
  world->barrier();
}

TEST(Failures, OfOneRankAreThrownOnAll) {
  Rig rig(small_spec(), {.group = world});
  EXPECT_THROW(save_checkpoint("/no/such/folder/a.h5", {}, rig.replicas, &rig.train_step,
                               rig.process_group()),
               AgreedFailure);
  if (world->rank() == world->size() - 1) {
    rig.failures.attempt([] { throw std::bad_alloc(); });
  }
  EXPECT_THROW(rig.train_step.run(1), AgreedFailure);
  EXPECT_GT(rig.train_step.run(1).loss, 0);  // the group is still in step
}

INSTANTIATE_TEST_SUITE_P(Ranks, OnDevice, ::testing::ValuesIn(devices()));

}  // namespace
}  // namespace posweep::testing

int main(int argc, char** argv) {
  const auto world = posweep::mpi_world();
  world->set_timeout(300);
  posweep::testing::world = world.get();
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
