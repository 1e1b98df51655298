#include "launch/schedule/queue.h"

#include <fstream>

#include "launch/schedule/cpus.h"
#include "launch/schedule/folder_watch.h"
#include "launch/schedule/signals.h"
#include "support/files.h"
#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;

class QueueTest : public SweepTest {
 protected:
  void finish(const ListedRun& run, RunStatus status, double loss = 0) const {
    fs::create_directories(out.folder_of(run).path());
    const std::string hash = out.folder_of(run).write_metrics({{.value = loss}, {.value = 7}});
    out.folder_of(run).write_state(
        {.status = status,
         .step = status == RunStatus::done ? run.steps : 0,
         .loss = status == RunStatus::done ? std::optional(loss) : std::nullopt,
         .evaluation_key = run.evaluation_key,
         .loss_key = run.loss_key,
         .metrics_hash = hash});
  }

  RunQueue queue_of(const Plan& plan, const std::string& job, int ranks = 1, int others = 0) const {
    std::vector<std::size_t> order;
    order.reserve(plan.runs.size());
    for (std::size_t index = 0; index < plan.runs.size(); ++index) {
      order.push_back(index);
    }
    return {out, plan.runs, order, {this_process(job), ranks, others, 100}};
  }

  std::function<bool()> never = [] { return false; };
};

TEST_F(QueueTest, SeedsTrainOnlyAtTheRateThatWon) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1\ntrain: {lr: [0.3, 0.2, 0.1]}");
  finish(plan.runs[0], RunStatus::diverged);
  finish(plan.runs[2], RunStatus::done, 2.5);
  const auto rows = RunTracker(out, plan.runs).current();
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[3].run.lr, 0);
  finish(plan.runs[1], RunStatus::done, 2.4);
  RunQueue queue = queue_of(plan, "job");
  const auto claim = queue.next(never);
  EXPECT_EQ(claim->run.lr, 0.2);
  EXPECT_EQ(claim->run.seed, 1);
  EXPECT_FALSE(queue.next(never));
}

TEST_F(QueueTest, ARuleIsReadBackAndBreaksTiesByTheLowerRate) {
  const Plan plan = plan_of("encodings: [t5, rope]\nseeds: 1\ntrain: {lr: [0.3, 0.2]}");
  const RunList runs = parse_run_list(run_list_text(plan.runs), "runs.csv");
  EXPECT_EQ(run_list_text(runs), run_list_text(plan.runs));
  RunTracker tracker(out, runs);
  finish(runs[3], RunStatus::diverged);
  EXPECT_EQ(tracker.decisions().of(5).waits_for, (std::set<std::size_t>{4}));
  finish(runs[4], RunStatus::diverged);
  tracker.decisions().refresh();
  EXPECT_EQ(tracker.decisions().run(5).id,
            plan_of("encodings: rope\nseeds: 1\ntrain: {lr: 0.2}").runs[0].id);
  EXPECT_EQ(tracker.decisions().of(2).kind, Decision::Kind::wait);
}

TEST_F(QueueTest, AReleasedListHasEachSeedAtEveryRate) {
  const RunList runs = parse_run_list(
      "run_id,dataset,seq_len,size,budget,encoding,seed,lr,role,cell,params,non_embedding_params,"
      "steps,batch_tokens,train_tokens,flops_per_token,evaluation_key,folder\n"
      "a,d,8,s,1 steps,rope,0,0.1,tuning,0,1,1,1,8,99,1,k,runs/a\n"
      "b,d,8,s,1 steps,rope,0,0.2,tuning,0,1,1,1,8,99,1,k,runs/b\n"
      "c,d,8,s,1 steps,rope,1,0.1,candidate,0,1,1,1,8,99,1,k,runs/c\n"
      "d,d,8,s,1 steps,rope,1,0.2,candidate,0,1,1,1,8,99,1,k,runs/d\n",
      "runs.csv");
  const auto ids = [&] {
    std::string all;
    for (const CurrentRun& row : RunTracker(out, runs).current()) {
      all += row.run.id + ",";
    }
    return all;
  };
  finish(runs[0], RunStatus::done, 2);
  EXPECT_EQ(ids(), "a,b,,");
  finish(runs[1], RunStatus::done, 1);
  EXPECT_EQ(ids(), "a,b,d,");
}

TEST_F(QueueTest, ALongerBudgetWaitsForTheShorterOnItsTrunk) {
  const Plan plan =
      plan_of("encodings: rope\nseeds: 1\ntrain: {decay: wsd, warmup: 2, steps: [20, 10]}");
  RunQueue queue = queue_of(plan, "job");
  const auto first = queue.next(never);
  EXPECT_EQ(first->run.steps, 10);
  EXPECT_FALSE(queue.next([asked = 0]() mutable { return ++asked > 2; }));
  finish(first->run, RunStatus::failed);
  first->lease->release();
  EXPECT_EQ(queue.next(never)->run.steps, 20);
}

TEST_F(QueueTest, AJobTriesAFailedRunOnceAndDoesNotWaitOnIt) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1\ntrain: {lr: [0.1, 0.2]}");
  finish(plan.runs[1], RunStatus::done, 1);
  RunQueue queue = queue_of(plan, "first");
  const auto claim = queue.next(never);
  finish(plan.runs[0], RunStatus::failed);
  claim->lease->release();
  EXPECT_FALSE(queue.next(never));
  EXPECT_EQ(queue_of(plan, "second").next(never)->index, 0);
}

TEST_F(QueueTest, ARunResumesOnAGroupOfItsSize) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1");
  queue_of(plan, "first", 2, 1).next(never)->lease->release();
  out.folder_of(plan.runs[0]).write_state({.status = RunStatus::stopped, .step = 5, .steps = 9});
  EXPECT_FALSE(queue_of(plan, "second", 1, 2).next(never));
  EXPECT_TRUE(queue_of(plan, "second", 2, 1).next(never));
}

TEST_F(QueueTest, StatesAreThoseOfNowNotOfTheFile) {
  Plan plan = plan_of("encodings: rope");
  finish(plan.runs[0], RunStatus::running);
  finish(plan.runs[1], RunStatus::done, 1);
  plan.runs[1].evaluation_key = plan.runs[1].loss_key = "another";
  finish(plan.runs[2], RunStatus::done, 1);
  write_file(out.folder_of(plan.runs[2]).path() / "state.json", "{format: 2}");
  RunTracker tracker(out, plan.runs);
  EXPECT_EQ(tracker.view(0).state.status, RunStatus::stopped);
  EXPECT_EQ(tracker.view(1).state.status, RunStatus::pending);
  EXPECT_FALSE(tracker.view(1).state.loss);
  EXPECT_TRUE(tracker.view(2).blocked);
  EXPECT_NE(tracker.view(2).state.cause.find("format version 2"), std::string::npos);
}

TEST_F(QueueTest, AFurtherMeasurementLeavesTheLossAndTheChosenRate) {
  const std::string text = "encodings: rope\nseeds: 1\ntrain: {lr: [0.1, 0.2]}";
  const Plan before = plan_of(text);
  finish(before.runs[0], RunStatus::done, 2);
  finish(before.runs[1], RunStatus::done, 1);
  write_file(out.folder_of(before.runs[1]).final_weights_path(), "");

  const Plan more = plan_of(text, {"eval.shuffle_draws=5"});
  const auto rows = RunTracker(out, more.runs).current();
  EXPECT_EQ(rows[1].view.state.loss, 1);
  EXPECT_EQ(rows[2].run.lr, 0.2);
  EXPECT_EQ(count_statuses(rows), "2 done, 1 pending; 1 to evaluate again");
  EXPECT_TRUE(reuse_warnings(rows).at(0).ends_with("1 kept no weights to evaluate again"));
  EXPECT_EQ(queue_of(more, "job").next(never)->index, 1);

  for (const char* change : {"eval.max_tokens=9", "eval.stride=4", "datasets.valid_tokens=99"}) {
    const Plan other = plan_of(text, {change});
    EXPECT_FALSE(RunTracker(out, other.runs).view(0).state.loss) << change;
  }
}

TEST_F(QueueTest, NoDamageToASmallFileGivesAnotherLoss) {
  const Plan plan = plan_of("encodings: rope\nseeds: 1");
  finish(plan.runs[0], RunStatus::done, 2.25);
  for (const char* name : {"state.json", "metrics.csv"}) {
    const fs::path file = out.folder_of(plan.runs[0]).path() / name;
    const std::string whole = read_file(file);
    std::vector damaged = {std::string(whole).replace(whole.find("2.25"), 4, "2.35"),
                           std::string(whole.size(), '\0')};
    for (std::size_t size = 0; size + 1 < whole.size(); ++size) {
      damaged.push_back(whole.substr(0, size));
    }
    for (const std::string& text : damaged) {
      std::ofstream(file) << text;
      const RunView view = RunTracker(out, plan.runs).view(0);
      EXPECT_FALSE(view.state.loss || view.blocked || view.state.damage.empty()) << text;
    }
    write_file(file, whole);
    EXPECT_EQ(RunTracker(out, plan.runs).view(0).state.loss, 2.25);
  }
}

TEST_F(QueueTest, ADamagedCurveKeepsItsOtherRows) {
  const RunFolder run(folder.path());
  folder.write("curve.csv",
               "step,tokens,split,loss\n1,8,train,3\n2,16,tr\"in,2\n3,24,train,1\n4,3");
  EXPECT_EQ(run.read_curve(1, false).damage, "");
  EXPECT_NE(run.read_curve(1, true).damage, "");
  EXPECT_NE(run.read_curve(3, false).damage, "");
  EXPECT_EQ(run.curve().at(1).step, 3);
}

TEST_F(QueueTest, AJobGivesWayToALaterEvaluationAndLeavesAMovedFolder) {
  const Plan plan = plan_of("encodings: rope");
  out.create();
  const auto after = [&](const std::string& change) {
    out.write_runs(plan_of("encodings: rope", {change}).runs);
    return std::pair(has_tables(plan), !FolderWatch(plan).reason_to_leave().empty());
  };
  EXPECT_EQ(after("checkpoint.every=5"), std::pair(true, false));
  EXPECT_EQ(after("train.lr=0.5"), std::pair(false, false));
  EXPECT_EQ(after("seeds=[1, 2]"), std::pair(false, false));
  EXPECT_EQ(after("eval.max_tokens=9"), std::pair(false, true));
  fs::rename(out.path(), folder.path() / "moved");
  EXPECT_NE(FolderWatch(plan).reason_to_leave().find("was moved"), std::string::npos);
}

TEST(Cpus, RanksDivideWhatTheyMayUse) {
  const std::vector<int> six = {0, 1, 2, 3, 4, 5};
  const std::vector<Placement> ranks = {{"a", six}, {"b", {0, 1}}, {"a", six},
                                        {"a", six}, {"b", {2}},    {"b", {2}}};
  const auto threads = [&](std::size_t rank, double quota) {
    return share_of_host(ranks, rank, quota).threads;
  };
  EXPECT_EQ(threads(0, 99), 2);
  EXPECT_EQ(threads(1, 99), 2);
  EXPECT_EQ(threads(4, 99), 1);
  EXPECT_EQ(threads(0, 3), 1);
  EXPECT_EQ(share_of_host(ranks, 3, 99).local_rank, 2);
  EXPECT_EQ(share_of_host(ranks, 3, 99).local_ranks, 3);
}

TEST(StopRequests, AreSeenOnARefreshWhateverThePollInterval) {
  const TemporaryFolder folder;
  StopRequests stop(folder.path() / "stop", 1e9);
  write_file(folder.path() / "stop", "");
  EXPECT_FALSE(stop.requested());
  stop.refresh();
  EXPECT_TRUE(stop.requested());
}

}  // namespace
}  // namespace posweep::testing
