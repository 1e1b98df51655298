#include "launch/folder/lease.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "support/files.h"
#include "support/progress.h"
#include "tests/testing.h"

namespace posweep::testing {
namespace {

namespace fs = std::filesystem;

class LeaseTest : public ::testing::Test {
 protected:
  std::unique_ptr<Lease> claim(const Claimant& claimant, int ranks = 1) const {
    const LeaseView seen = view_lease(run, claimant);
    return seen.held ? nullptr : claim_run(run, seen, claimant, ranks, 100);
  }

  void age(std::int64_t number, int seconds) const {
    fs::last_write_time(run.path() / "leases" / std::to_string(number),
                        fs::file_time_type::clock::now() - std::chrono::seconds(seconds));
  }

  /// A process that had our pid before us.
  static Claimant dead() {
    Claimant claimant = this_process("dead");
    claimant.started = "1";
    return claimant;
  }

  int crashes() const { return view_lease(run, self).crashes; }

  TemporaryFolder folder;
  RunFolder run{folder.path() / "run"};
  Claimant self = this_process("self");
  Claimant remote{.job = "remote", .host = "far", .pid_space = "other", .slurm_job = "c 7"};
};

TEST_F(LeaseTest, RacingClaimantsNeverHoldARunTogether) {
  std::atomic<int> holders = 0;
  std::atomic<int> claims = 0;
  std::atomic<int> overlaps = 0;
  std::vector<std::jthread> racers(4);
  for (std::jthread& racer : racers) {
    racer = std::jthread([&] {
      while (claims < 60) {
        if (const auto lease = claim(self)) {
          overlaps += ++holders > 1 ? 1 : 0;
          ++claims;
          std::this_thread::yield();
          --holders;
          lease->release();
        }
      }
    });
  }
  racers.clear();
  EXPECT_EQ(overlaps, 0);
  EXPECT_EQ(view_lease(run, self).number, claims);
}

TEST_F(LeaseTest, AViewThatIsOutOfDateClaimsNothing) {
  const LeaseView before = view_lease(run, self);
  claim(remote)->release();
  EXPECT_EQ(claim_run(run, before, self, 1, 100), nullptr);
}

TEST_F(LeaseTest, ADeadProcessOnThisHostFreesItsClaimAtOnce) {
  ASSERT_NE(claim(dead()), nullptr);
  EXPECT_NE(claim(self), nullptr);
  EXPECT_EQ(claim(this_process("third")), nullptr);
}

TEST_F(LeaseTest, AnotherHostsClaimHoldsUntilItExpiresAndIsThenLost) {
  claim_run(run, {}, remote, 1, 3);
  age(1, -60);
  EXPECT_EQ(claim(self), nullptr);
  // A Lease that lived through the next claim would renew itself on a slow machine.
  const auto theirs = [&] { return std::make_unique<Lease>(run.path() / "leases", 1, 1e9); };
  EXPECT_TRUE(theirs()->still_owned());
  age(1, 4);
  const auto ours = claim(self);
  ASSERT_NE(ours, nullptr);
  EXPECT_FALSE(theirs()->still_owned());
  theirs()->release();
  EXPECT_TRUE(view_lease(run, remote).held);
  EXPECT_FALSE(fs::exists(run.path() / "leases/1.released"));
}

TEST_F(LeaseTest, ALiveClaimStaysHeldThoughItsHostsClockIsBehind) {
  claim_run(run, {}, remote, 1, 2);
  age(1, 200);
  const Periodic renewal(0.01, [&] { age(1, 200); });
  const LeaseView seen = view_lease(run, self);
  ASSERT_TRUE(seen.silent);
  EXPECT_EQ(claim_run(run, seen, self, 1, 2), nullptr);
  EXPECT_TRUE(view_lease(run, self).held);
}

TEST_F(LeaseTest, ARequeuedJobTakesOverOnlyItsOwnClaim) {
  claim(remote);
  self.slurm_job = "c 7";
  EXPECT_EQ(claim(self), nullptr);
  self.restarts = 1;
  self.slurm_job = "c 8";
  EXPECT_EQ(claim(self), nullptr);
  self.slurm_job = "c 7";
  EXPECT_NE(claim(self), nullptr);
}

TEST_F(LeaseTest, RenewsItselfAndShowsTheStep) {
  const auto lease = claim_run(run, {}, remote, 1, 0.08);
  lease->set_step(12345);
  for (int tries = 0; tries < 1000 && view_lease(run, self).step != 12345; ++tries) {
    sleep_seconds(0.01);
  }
  EXPECT_EQ(view_lease(run, self).step, 12345);
  EXPECT_EQ(view_lease(run, self).holder.host, "far");
}

TEST_F(LeaseTest, ReadsAndWritesTheStoredFormat) {
  const RunFolder stored(
      fixture("sweep/version-1/runs/text/len16/tiny/t5-40_steps-seed1-3bb513c33769"));
  const LeaseView seen = view_lease(stored, self);
  EXPECT_TRUE(seen.released);
  claim_run(run, {}, seen.holder, static_cast<int>(seen.ranks), 120);
  // The first line holds the step, which renewals overwrite.
  const auto after_step = [](const RunFolder& of) {
    const std::string text = read_file(of.path() / "leases/1");
    return text.substr(text.find('\n'));
  };
  EXPECT_EQ(after_step(run), after_step(stored));
}

TEST_F(LeaseTest, AClaimThatWasNeverWrittenExpiresSoon) {
  folder.write("run/leases/1", "");
  EXPECT_EQ(claim(self), nullptr);
  age(1, 11);
  EXPECT_NE(claim(self), nullptr);
}

TEST_F(LeaseTest, CountsOnlyUnannouncedCrashesWithoutProgress) {
  claim(dead());
  claim(dead());
  EXPECT_EQ(crashes(), 2);
  write_file(run.checkpoint_path(5), "");
  EXPECT_EQ(crashes(), 0);
  append_to_file(signal_note(run, claim(dead(), 2)->number(), 0), "");
  EXPECT_EQ(crashes(), 1);
  append_to_file(signal_note(run, claim(dead())->number(), 0), "");
  EXPECT_EQ(crashes(), 1);
  reset_crash_count(run);
  EXPECT_EQ(crashes(), 0);
}

}  // namespace
}  // namespace posweep::testing
