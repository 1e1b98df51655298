#include <fmt/format.h>
#include <rapidcheck.h>

#include <algorithm>

#include "launch/slurm/packing.h"
#include "launch/slurm/scripts.h"
#include "support/text.h"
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
    return pack_tasks(plan, {plan.selected.begin(), plan.selected.end()}, cluster_of(cluster),
                      max_array_size);
  }
};

/// Each job's tasks in brackets: "0s1" is cell 0 with seed 1, and "0t1" that cell's second trial.
std::string jobs_of(const JobArray& array) {
  std::string text;
  for (const JobTasks& job : array.jobs) {
    std::vector<std::string> tasks;
    for (const Task& task : job) {
      tasks.push_back(fmt::format("{}{}{}", task.cell, task.is_trial() ? 't' : 's', task.number));
    }
    text += "[" + join(tasks, " ") + "]";
  }
  return text;
}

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
  EXPECT_EQ(jobs_of(arrays[1]), "[0s1 0s2 0s3 1s1 1s2 1s3]");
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
  EXPECT_EQ(jobs_of(arrays[0]), "[0t0][0t1]");
  EXPECT_GT(arrays[1].stage, arrays[0].stage);
  EXPECT_EQ(jobs_of(arrays[1]), "[0s1][0s2]");
  EXPECT_EQ(jobs_of(arrays[2]), "[0s3]");
}

TEST_F(PackingTest, KeepsATrunkInOneJobAndEachBatchOfSeedsInAStage) {
  const auto arrays = pack(
      "encodings: rope\nseeds: {min: 2, max: 3}\ntrain: {decay: wsd, warmup: 2, steps: [10, 20]}",
      "runs_per_job: 1");
  ASSERT_EQ(arrays.size(), 2);
  EXPECT_EQ(jobs_of(arrays[0]), "[0s1 1s1][0s2 1s2]");
  EXPECT_EQ(jobs_of(arrays[1]), "[0s3 1s3]");
  EXPECT_GT(arrays[1].stage, arrays[0].stage);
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

TEST(ClusterFile, HasBf16UnlessItNamesAnOldCard) {
  EXPECT_FALSE(has_gpus_with_bf16(cluster_of("time: 10")));
  for (const auto& [type, has] :
       {std::pair{"a100", true}, {"''", true}, {"Tesla_V100", false}, {"t4", false}}) {
    EXPECT_EQ(
        has_gpus_with_bf16(cluster_of(fmt::format("{{gpus_per_node: 1, gpu_type: {}}}", type))),
        has);
  }
}

TEST(PlanFile, KeepsAnyNamesAndRates) {
  EXPECT_TRUE(rc::check([](std::string name, std::uint32_t count) {
    std::erase_if(name, [](char c) { return c < 0; });  // a sweep file's names are valid UTF-8
    const CellPlan cell{.name = {{{"=" + name, "8", name}}, name}, .lr = 1.0 / (count + 0.5)};
    const CellPlan read = parse_plan(plan_text({.cells = {cell}}), "plan.json").cells.at(0);
    RC_ASSERT(read.name == cell.name && read.lr == cell.lr);
  }));
}

TEST(RunPath, StaysBelowRunsWhateverThePlanSays) {
  const CellPlan cell{.folder_name = {{{"..", "/", "../.."}}, "../mine"}};
  const std::filesystem::path path = new_run_path({.cell = &cell, .id = "../../../x"});
  EXPECT_EQ(path, path.lexically_normal());
  EXPECT_EQ(std::distance(path.begin(), path.end()), 5);
}

}  // namespace
}  // namespace posweep::testing
