#include "support/files.h"

#include <rapidcheck.h>

#include "support/csv.h"
#include "support/hash.h"
#include "support/leftovers.h"
#include "support/random.h"
#include "tests/testing.h"

namespace posweep {
namespace {

TEST(PendingFile, LeavesTheOldFileUntilCommitted) {
  const testing::TemporaryFolder folder;
  const auto path = folder.write("a", "old");
  {
    const PendingFile pending(path);
    append_to_file(pending.temporary_path(), "half");
  }
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  write_file(path, "new");
  EXPECT_EQ(read_file(path), "new");
}

TEST(PathComponent, NeverLeavesItsFolder) {
  EXPECT_EQ(path_component("../a b,c"), "_._a_b_c");
  EXPECT_EQ(path_component("1.3b"), "1.3b");
  EXPECT_TRUE(rc::check([](const std::string& name) {
    const std::string component = path_component(name);
    RC_ASSERT(!component.empty() && component[0] != '.' && component[0] != '-');
    RC_ASSERT(component.find_first_of(std::string("/\0", 2)) == std::string::npos);
  }));
}

TEST(Csv, ReadsBackAnyCells) {
  EXPECT_TRUE(rc::check([] {
    const auto cell =
        rc::gen::container<std::string>(rc::gen::elementOf(std::string("a1,\"'=- \r\n")));
    const auto cells = *rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(cell));
    const auto rows = parse_csv(csv_line(cells) + csv_line(cells), "f.csv");
    RC_ASSERT(rows.size() == 2U && rows[0].cells == cells && rows[1].cells == cells);
  }));
}

TEST(Csv, GuardsFormulasButNotNumbers) {
  EXPECT_EQ(csv_line({"=1+1", "-0.5", "a,b"}), "'=1+1,-0.5,\"a,b\"\n");
}

TEST(Sha256, MatchesThePublishedVector) {
  const testing::TemporaryFolder folder;
  EXPECT_EQ(sha256_of_file(folder.write("a", "abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(RandomKey, GivesUncorrelatedStandardNormals) {
  constexpr int kDraws = 100'000;
  const RandomKey a = RandomKey(1).with("a");
  const RandomKey b = RandomKey(2).with("a");
  double sum = 0;
  double squares = 0;
  double products = 0;
  for (int i = 0; i < kDraws; ++i) {
    sum += a.normal(i);
    squares += a.normal(i) * a.normal(i);
    products += a.normal(i) * b.normal(i);
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.015);
  EXPECT_NEAR(squares / kDraws, 1, 0.02);
  EXPECT_NEAR(products / kDraws, 0, 0.015);
}

TEST(Leftovers, AreRemovedOnlyWhereTheirWriterHasEnded) {
  const testing::TemporaryFolder folder;
  const std::string ended = path_component(host_name()) + "-99999999-";  // above any process id
  const PendingFile live(folder.path() / "live.csv");
  append_to_file(live.temporary_path(), "");
  const posweep::TemporaryFolder scratch(folder.path());
  const std::vector kept = {live.temporary_path(), scratch.path(), folder.write("mine.pending", ""),
                            folder.write("a.csv.far-99999999-0.pending", "")};
  const std::vector gone = {folder.write("a.csv." + ended + "0.pending", ""),
                            folder.write(".posweep." + ended + "abcDEF/a.svg", "").parent_path()};
  remove_leftovers(folder.path());
  for (const auto& path : kept) {
    EXPECT_TRUE(std::filesystem::exists(path)) << path;
  }
  for (const auto& path : gone) {
    EXPECT_FALSE(std::filesystem::exists(path)) << path;
  }
}

}  // namespace
}  // namespace posweep
