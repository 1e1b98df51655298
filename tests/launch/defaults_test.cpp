#include "launch/sweep/defaults.h"

#include "tests/launch/sweeps.h"

namespace posweep::testing {
namespace {

class DefaultsTest : public SweepTest {
 protected:
  Sweep in_new_folder(const std::string& text) const {
    SweepSource source = read(text).source;
    source.defaults = current_defaults(false);
    return read_sweep(source);
  }

  static std::string identity_of(const Sweep& sweep, std::size_t cell = 0) {
    return sweep.cells.at(cell).spec.identity.at("encoding").canonical();
  }

  /// `entry` in a new folder is `spelt_out` in an old one.
  void expect_same(const std::string& entry, const std::string& spelt_out) const {
    const std::string head = "model: {heads: 4, kv_heads: 2}\nencodings: ";
    EXPECT_EQ(identity_of(in_new_folder(head + entry)), identity_of(read(head + spelt_out)));
  }
};

TEST_F(DefaultsTest, MakePublishedMethodsWholeUnlessTheUserSaysOtherwise) {
  expect_same("Stick-Breaking", "{type: stick-breaking, remainder: true, head_norm: true}");
  expect_same("{type: stick-breaking, remainder: false, head_norm: false}", "stick-breaking");
  expect_same("{type: hybrid, parts: [path, fox]}",
              "{type: hybrid, parts: [{type: path, by_key_head: true}, fox]}");
  expect_same("dape", "{type: dape, bias: {type: kerple, shared: false}}");
  expect_same("{type: dape, bias: kerple}", "{type: dape, bias: {type: kerple, shared: false}}");
  expect_same("{type: dape, bias: {type: kerple, shared: true}}", "dape");
  expect_same("{type: dape, bias: alibi}", "{type: dape, bias: alibi}");
  expect_same("{type: rope, scaling: yarn}", "{type: rope, scaling: yarn}");
  EXPECT_EQ(identity_of(in_new_folder("encodings: path")), identity_of(read("encodings: path")));
}

TEST_F(DefaultsTest, StartAScalingFromTheFirstStagesLength) {
  const Sweep sweep = in_new_folder(R"(
seq_lens: [32, {len: 64, continues: 32}, {len: 128, continues: 64}]
encodings:
  - {name: yarn, type: rope, scaling: yarn}
  - {name: own, type: rope, scaling: yarn, original_length: 16}
  - {name: later, type: rope, scaling: yarn, eval_only: true}
)");
  std::vector<std::string> starts;
  for (const SweepCell& cell : sweep.cells) {
    const Config* length = cell.spec.encoding.find("original_length");
    starts.push_back(length == nullptr ? "" : length->scalar());
  }
  EXPECT_EQ(starts, (std::vector<std::string>{"", "16", "", "32", "16", "", "32", "16", ""}));
}

TEST_F(DefaultsTest, AreNamedToAnOldFolderOnlyWhereTheyWouldAct) {
  const auto notice = [](const Sweep& sweep) {
    return newer_defaults_notice(sweep, current_defaults(false)).value_or("");
  };
  const std::string text = "encodings: [rope, dape]\neval: {length_multiples: 2}";
  EXPECT_NE(notice(read(text)).find("encoding.bias.shared: false, eval.stride: auto, held_out"),
            std::string::npos);
  EXPECT_EQ(notice(in_new_folder(text)), "");
  EXPECT_NE(notice(read("encodings: [rope, {type: hybrid, parts: [learned, alibi]}]"))
                .find("would have held_out_copies: drop, train.lr: auto;"),
            std::string::npos);
}

TEST_F(DefaultsTest, AScaleForLongWindowsChangesOnlyTheEvaluation) {
  const RunSpec plain = read("encodings: none").cells[0].spec;
  const RunSpec scaled = read("encodings: {type: none, long_window_scale: 0.4}").cells[0].spec;
  EXPECT_EQ(run_id(scaled, ""), run_id(plain, ""));
  EXPECT_NE(scaled.evaluation_identity.canonical(), plain.evaluation_identity.canonical());
}

}  // namespace
}  // namespace posweep::testing
