#include <rapidcheck.h>

#include <algorithm>
#include <numeric>

#include "launch/slurm/packing.h"
#include "launch/slurm/scripts.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

Cluster cluster_of(const std::string& text) {
  return read_cluster(parse_yaml(text, "cluster.yaml"));
}

class PackingTest : public SweepTest {
 protected:
  std::vector<JobArray> pack(const std::string& sweep, const std::string& cluster,
                             std::int64_t max_array_size = 1001) const {
    const Plan plan = plan_of(sweep);
    std::vector<std::size_t> all(plan.runs.size());
    std::iota(all.begin(), all.end(), 0);
    return pack_runs(plan, all, cluster_of(cluster), max_array_size);
  }
};

TEST_F(PackingTest, MeetsALimitOnQueuedJobs) {
  const std::string sweep = "encodings: [rope, t5, none]\nseeds: [1, 2, 3, 4]";
  const auto arrays = pack(sweep, "{runs_per_job: 1, max_queued: 6, time: UNLIMITED}");
  ASSERT_EQ(arrays.size(), 1);
  EXPECT_EQ(arrays[0].jobs.size(), 4);
  EXPECT_TRUE(refuses([&] { pack(sweep, "{max_queued: 2, time: 0}"); }, {"at least 3 jobs"}));
}

TEST_F(PackingTest, GivesEachShapeAnArrayAndPacksSmallRuns) {
  const std::string cluster = "{gpus_per_node: 4, max_gpus: 16, runs_per_gpu: 2, gpu_type: h100}";
  const auto arrays = pack(R"(
encodings: [rope, t5]
sizes: [100k, {name: 1.3b, train: {tokens: 26B}, parallel: {ranks_per_run: 8}}]
)",
                           cluster);
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_EQ(arrays[0].shape, (JobShape{.ranks = 8, .nodes = 2, .gpus = 8}));
  EXPECT_EQ(arrays[0].jobs.size(), 6);
  EXPECT_EQ(arrays[1].shape, (JobShape{.ranks = 2, .nodes = 1, .gpus = 1}));
  EXPECT_EQ(arrays[1].jobs, (std::vector<JobRuns>{{0, 1, 2, 3, 4, 5}}));
  EXPECT_EQ(arrays[1].throttle, 16);

  const Cluster read = cluster_of(cluster);
  const std::string script = array_script({.cluster = read, .submission = "/s"}, arrays[0], 7);
  for (const char* line : {"--array=0-5%2\n", "--nodes=2\n", "--ntasks-per-node=4\n",
                           "--gres=gpu:h100:4\n", "--signal=B:USR1@300\n", "job=$((7 + ",
                           "srun --mpi=pmix", "--expect-ranks 8 --expect-gpu\n"}) {
    EXPECT_NE(script.find(line), std::string::npos) << line;
  }
  EXPECT_EQ(script.find("\nstart_mps\n"), std::string::npos);
  EXPECT_NE(array_script({.cluster = read, .submission = "/s"}, arrays[1], 0).find("\nstart_mps\n"),
            std::string::npos);
}

TEST_F(PackingTest, SplitsArraysAndSendsTuningFirst) {
  const auto arrays = pack("encodings: rope\ntrain: {lr: [0.1, 0.2]}", "runs_per_job: 1", 2);
  ASSERT_EQ(arrays.size(), 3);
  EXPECT_TRUE(arrays[0].tuning);
  EXPECT_EQ(arrays[0].jobs, (std::vector<JobRuns>{{0}, {1}}));
  EXPECT_GT(arrays[1].wave, arrays[0].wave);
  EXPECT_EQ(arrays[1].jobs, (std::vector<JobRuns>{{2}, {3}}));
  EXPECT_EQ(arrays[2].jobs, (std::vector<JobRuns>{{4}}));
}

TEST_F(PackingTest, KeepsATrunkInOneJobAndEachLookInAWave) {
  const auto arrays = pack(
      "encodings: rope\nseeds: {min: 2, max: 3}\ntrain: {decay: wsd, warmup: 2, steps: [10, 20]}",
      "runs_per_job: 1");
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_EQ(arrays[0].jobs, (std::vector<JobRuns>{{0, 3}, {1, 4}}));
  EXPECT_EQ(arrays[1].jobs, (std::vector<JobRuns>{{2, 5}}));
  EXPECT_GT(arrays[1].wave, arrays[0].wave);
}

TEST_F(PackingTest, RefusesRunsThatDoNotFit) {
  const std::string sweep = "encodings: rope\nparallel: {ranks_per_run: 5}";
  EXPECT_TRUE(refuses([&] { pack(sweep, "gpus_per_node: 4"); }, {"2 nodes", "try 8"}));
  EXPECT_TRUE(refuses([&] { pack(sweep, "{gpus_per_node: 8, max_gpus: 4}"); }, {"max_gpus is 4"}));
}

TEST(ClusterFile, RefusesWhatSlurmWouldMisread) {
  const std::vector<std::array<std::string, 2>> cases = {
      {"partiton: a", "did you mean 'partition'"},
      {"account: \"a\\nb\"", "one line"},
      {"time: 2h", "12:00:00"},
      {"{time: 1, warning_seconds: 60}", "no time to train"},
      {"max_gpus: 8", "gpus_per_node"},
      {"options: [-q high]", "--qos=high"},
      {"options: --array=1-5", "set by posweep"}};
  for (const auto& given : cases) {
    EXPECT_TRUE(refuses([&] { cluster_of(given[0]); }, {"cluster.yaml:1", given[1]})) << given[0];
  }
}

TEST(ClusterFile, ReadsEachOfSlurmsTimeFormats) {
  EXPECT_EQ(parse_slurm_time("90"), 5400);
  EXPECT_EQ(parse_slurm_time("08:09"), 489);
  EXPECT_EQ(parse_slurm_time("12:00:01"), 43201);
  EXPECT_EQ(parse_slurm_time("2-1"), 176400);
  EXPECT_EQ(parse_slurm_time("1-0:30"), 88200);
  EXPECT_EQ(parse_slurm_time("1-00:00:05"), 86405);
  for (const char* bad : {"", "-", "1-", "1:", "1--2", "1:2:3:4", "1.5"}) {
    EXPECT_FALSE(parse_slurm_time(bad)) << bad;
  }
}

RunList alone(const ListedRun& run) { return with_rules({run}, {{.variants = {{}}}}); }

TEST(RunList, KeepsAnyNamesAndRates) {
  EXPECT_TRUE(rc::check([](const std::string& name, std::uint32_t count) {
    const RunList runs =
        alone({.name = {{{"=" + name, "8", name}}, name}, .lr = 1.0 / (count + 0.5)});
    const RunList read = parse_run_list(run_list_text(runs), "runs.csv");
    RC_ASSERT(name_cells(read.at(0)) == name_cells(runs[0]));
  }));
}

TEST(RunList, MayLackTheColumnOfAnAxisThatMayBeEmpty) {
  const auto without = [](const std::string& column) {
    std::string text = run_list_text(alone({.name = {{{"1m", "8", "text", "5 steps"}}, "rope"}}));
    return parse_run_list(text.replace(text.find(column), 1, "_"), "runs.csv");
  };
  EXPECT_EQ(describe_cell(without("budget").at(0).name), "'rope' at size '1m' (text, length 8)");
  EXPECT_TRUE(refuses([&] { without("size"); }, {"runs.csv:2", "no size"}));
}

}  // namespace
}  // namespace posweep::testing
