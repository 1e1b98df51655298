// What is refused, what enters a run's id, and where a hybrid's parts act.

#include "datasets/source.h"
#include "tests/encodings/fixture.h"
#include "tests/trainer/rig.h"
#include "trainer/run/run.h"

namespace posweep::testing {
namespace {

RunSpec spec_of(const std::string& encoding) { return small_spec("{encoding: " + encoding + "}"); }

std::string id_of(const std::string& encoding) { return run_id(spec_of(encoding), "data"); }

std::string hybrid(const std::string& parts) { return "{type: hybrid, parts: [" + parts + "]}"; }

/// For each layer, how many encodings act in it.
std::string counts_by_layer(const std::string& parts, std::int64_t depth) {
  const Alone alone(hybrid(parts), {.layers = depth});
  std::string counts;
  for (std::int64_t layer = 0; layer < depth; ++layer) {
    std::vector<const Encoding*> list;
    alone.encoding->list_for_layer(layer, list);
    counts += std::to_string(list.size());
  }
  return counts;
}

TEST(EncodingOptions, WhatCannotWorkOrWouldBeIgnoredIsRefusedAtItsLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{type: learned, max_position: 99}", "has no effect on consecutive"},
      {"{type: learned, positions: random_start, max_position: 10}", "raise it to 11"},
      {"{type: learned, positions: randomized, interpolate: true}", "does not go with"},
      {"{type: learned, concat_width: 4}", "unless combine is concat"},
      {"{type: learned, combine: concat, concat_width: 16}", "leaves the token none"},
      {"{type: sinusoidal, combine: concat, concat_width: 3, convention: fairseq}", "at least 4"},
      {"{type: rope, positions: random_start}", "cannot be 'random_start'"},
      {"{type: rope, factor: 4}", "without a scaling"},
      {"{type: rope, eval_only: true}", "without a scaling"},
      {"{type: rope, scaling: yarn, factor: 0.5}", "at least 1"},
      {"{type: rope, scaling: ntk, fraction: 0.25}", "at least 4 rotated"},
      {"{type: rope, fraction: 0.1}", "leaves no pair"},
      {"{type: rope, keep: 0.1}", "leaves none"},
      {"{type: rope, layers: [0]}", "unknown key 'layers'"},
      {"{type: hybrid, parts: [{type: learned, combine: concat}, {type: sinusoidal, combine: "
       "concat}]}",
       "would overwrite"},
      {"{type: sandwich, width: 7}", "must be even"},
      {"{type: deberta, buckets: 2}", "from 4 to max_distance"},
      {"{type: dape, bias: rope}", "choose from: kerple"},
      {"{type: dape, bias: {type: alibi, slop: 1}}", "did you mean 'slope'"},
      {"hybrid", "must list encodings"},
      {hybrid(""), "must list encodings"},
      {hybrid("rop"), "did you mean 'rope'"},
      {hybrid("{layers: 0}"), "type"},
      {hybrid(hybrid("rope")), "cannot be a part"},
      {hybrid("{type: learned, layers: 0}"), "before any layer"},
      {hybrid("{type: rope, layers: [2]}"), "layers are 0 to 1"},
      {hybrid("{type: rope, layers: [-3]}"), "layers are 0 to 1"},
      {hybrid("{type: rope, layers: []}"), "none of this model's 2 layers"},
      {hybrid("{type: rope, layers: {every: 4}}"), "none of this model's 2 layers"},
      {hybrid("{type: rope, layers: {every: 2, skip_every: 2}}"), "one of every and skip_every"},
      {hybrid("{type: rope, layers: {evry: 2}}"), "did you mean 'every'"},
  };
  for (const auto& refused : cases) {
    EXPECT_TRUE(refuses([&] { spec_of(refused.first); }, {"settings:1", refused.second}))
        << refused.first;
  }
  EXPECT_TRUE(refuses([] { const Alone xpos("{type: xpos, scale_base: 1}"); }, {"overflow"}));
}

TEST(EncodingOptions, ThoseForEvaluationKeepTheRunAndRenewItsEvaluation) {
  const auto dataset = patterned_tokens();
  const std::string yarn = "{type: rope, scaling: yarn, eval_only: true}";
  const std::vector<std::pair<std::string, std::string>> pairs = {
      {"rope", yarn},
      {yarn, "{type: rope, scaling: ntk, eval_only: true}"},
      {yarn, "{type: rope, scaling: yarn, factor: 2, eval_only: true}"},
      {"learned", "{type: learned, interpolate: true}"},
      {hybrid("alibi, rope"), hybrid("alibi, " + yarn)},
      {hybrid(yarn + ", rope"), hybrid("rope, " + yarn)},
  };
  for (const auto& [a, b] : pairs) {
    SCOPED_TRACE(b);
    EXPECT_EQ(id_of(a), id_of(b));
    EXPECT_NE(evaluation_key(spec_of(a), *dataset), evaluation_key(spec_of(b), *dataset));
    EXPECT_EQ(Rig(spec_of(a)).train(), Rig(spec_of(b)).train());
  }
  EXPECT_NE(id_of("rope"), id_of("{type: rope, scaling: yarn, factor: 2}"));
}

TEST(EncodingOptions, OneModelHasOneId) {
  EXPECT_EQ(id_of("dape"), id_of("{type: dape, bias: {type: kerple, kernel: log}}"));
  EXPECT_NE(id_of("dape"), id_of("{type: dape, bias: {type: kerple, kernel: power}}"));
  EXPECT_NE(id_of("dape"), id_of("{type: dape, bias: alibi}"));
  EXPECT_EQ(id_of(hybrid("rope")), id_of(hybrid("{type: rope, layers: [1, 0], base: 1e4}")));
  EXPECT_EQ(id_of(hybrid("{type: t5, layers: -1}")),
            id_of(hybrid("{type: t5, layers: {every: 2}}")));
  EXPECT_NE(id_of(hybrid("{type: t5, layers: 0}")), id_of(hybrid("{type: t5, layers: 1}")));
}

TEST(Hybrid, OnePatternServesEveryDepth) {
  const std::string rope = "{type: rope, layers: {skip_every: 4}}";
  EXPECT_EQ(counts_by_layer(rope, 3), "111");
  EXPECT_EQ(counts_by_layer(rope, 9), "111011101");
  EXPECT_EQ(counts_by_layer("alibi, {type: t5, layers: {every: 3}}", 7), "1121121");
  EXPECT_EQ(counts_by_layer("learned, {type: fox, layers: [0, -1]}", 4), "1001");
}

TEST(Hybrid, HasParametersOnlyWhereAPartActsAndTheShortestLimit) {
  const Alone alone(hybrid("xpos, learned, {type: cope, layers: 2}"), {.layers = 4});
  ASSERT_EQ(alone.parameters.size(), 2U);
  EXPECT_EQ(alone.parameters[0]->name, "parts.1.table");
  EXPECT_EQ(alone.parameters[1]->name, "parts.2.layers.2.table");
  EXPECT_EQ(alone.encoding->longest_input(), 128);
}

TEST(Coupled, IsRefusedOnDataWithoutPositionIds) {
  for (const std::string& encoding : {std::string("coupled"), hybrid("alibi, coupled")}) {
    EXPECT_TRUE(refuses([&] { check_runnable(spec_of(encoding), *patterned_tokens()); },
                        {"coupling", "no position ids", "addition"}));
  }
}

/// Announces what its option says, whatever it overrides.
class Announces : public Encoding {
 public:
  explicit Announces(const EncodingSetup& setup)
      : traits_{.transforms = setup.options.flag("transforms", false, ""),
                .works_on_blocks = setup.options.flag("blocks", false, "")} {}
  EncodingTraits traits() const override { return traits_; }

 private:
  EncodingTraits traits_;
};

struct WithTransform : Announces {
  using Announces::Announces;
  QueriesAndKeys transform(const QueriesAndKeys& given,
                           const EncodingContext& /*context*/) const override {
    return {given.keys, given.queries};
  }
};

struct WithBothHooks : WithTransform {
  using WithTransform::WithTransform;
  at::Tensor adjust_scores(const at::Tensor& scores, const AttentionBlock& /*block*/,
                           const EncodingContext& /*context*/) const override {
    return -scores;
  }
};

TEST(EncodingTraits, MustAnnounceExactlyTheHooksThatAreOverridden) {
  const AddedEncoding neither(describe_encoding<Announces>("neither", ""));
  const AddedEncoding one(describe_encoding<WithTransform>("one", ""));
  const AddedEncoding both(describe_encoding<WithBothHooks>("both", ""));
  const auto read = [](const std::string& entry) { small_spec("encoding: {" + entry + "}"); };
  for (const char* right : {"type: neither", "type: one, transforms: true",
                            "type: both, transforms: true, blocks: true"}) {
    EXPECT_NO_THROW(read(right)) << right;
  }
  for (const char* wrong : {"type: neither, blocks: true", "type: one", "type: both, blocks: true",
                            "type: both, transforms: true"}) {
    EXPECT_THROW(read(wrong), std::logic_error) << wrong;
  }
}

TEST(EncodingOptions, ARevisionRenewsTheIdAndRefusesAnothersSettings) {
  const auto read = [](const Config& settings, std::int64_t revision) {
    const AddedEncoding mine({"mine", "", find_encoding(Config::text("alibi")).read, revision});
    return read_run_spec(settings);
  };
  for (const std::string& entry : {std::string("mine"), hybrid("rope, mine")}) {
    Config settings = small_spec().resolved;
    settings.set("encoding", parse_yaml(entry, "entry"));
    const RunSpec first = read(settings, 1);
    EXPECT_NE(run_id(first, "data"), run_id(read(settings, 0), "data"));
    EXPECT_NE(run_id(first, "data"), run_id(read(settings, 2), "data"));
    EXPECT_EQ(run_id(first, "data"), run_id(read(first.resolved, 1), "data"));
    EXPECT_TRUE(refuses([&] { read(first.resolved, 2); }, {"is 1", "has revision 2"}));
  }
}

TEST(Coupled, IsRefusedWhereATasksIdsDoNotFitItsTables) {
  const auto check = [](const std::string& encoding, const std::string& task) {
    check_runnable(
        small_spec("{seq_len: 200, train: {batch_tokens: 200}, encoding: " + encoding + "}"),
        *read_dataset_source(Config::text(task), ".")->prepare(200, 1));
  };
  for (const char* task : {"addition", "multiplication", "minesweeper"}) {
    EXPECT_NO_THROW(check("coupled", task));
  }
  EXPECT_NO_THROW(check("{type: coupled, max_position: 15, tables: 2}", "minesweeper"));
  EXPECT_TRUE(refuses([&] { check("{type: coupled, max_position: 201}", "addition"); },
                      {"ids up to 202", "ends at 201"}));
  EXPECT_TRUE(refuses([&] { check("{type: coupled, tables: 2}", "addition"); },
                      {"2 tables", "one stream"}));
}

}  // namespace
}  // namespace posweep::testing
