// What must hold for each row of the table of encodings.

#include <fmt/format.h>

#include <algorithm>

#include "tests/testing.h"
#include "tests/trainer/encoding_cases.h"
#include "tests/trainer/rig.h"
#include "trainer/checkpoint/checkpoint.h"

namespace posweep::testing {
namespace {

/// Each test goes through all cases, since starting a process costs more than they do.
class EveryEncoding : public ::testing::TestWithParam<std::string> {
 protected:
  static void for_each(const std::function<void(const std::string&)>& check) {
    for (const std::string& encoding : encoding_cases()) {
      SCOPED_TRACE(encoding);
      check(encoding);
    }
  }

  static RunSpec spec_of(const std::string& encoding, const std::string& more = "") {
    return small_spec("{device: " + GetParam() + ", encoding: " + encoding + ", " + more + "}");
  }
};

TEST_P(EveryEncoding, NeverSeesLaterTokens) {
  for_each([](const std::string& encoding) {
    for (const char* train : {"kernels: fused", "kernels: plain", "precision: bf16"}) {
      const Rig rig(
          spec_of(encoding, std::string("seq_len: 70, train: {batch_tokens: 70, ") + train + "}"));
      rig.perturb();
      Batch batch = rig.batch(1);
      const at::Tensor before = rig.logits(batch);
      for (std::size_t later = 37; later < batch.inputs.size(); ++later) {
        batch.inputs[later] = (batch.inputs[later] + 1) % rig.dataset->vocabulary_size();
      }
      const at::Tensor after = rig.logits(batch);
      EXPECT_TRUE(after.slice(1, 0, 37).equal(before.slice(1, 0, 37))) << train;
      EXPECT_FALSE(after.select(1, 37).equal(before.select(1, 37))) << train;
    }
  });
}

TEST_P(EveryEncoding, GivesAPackedDocumentTheLogitsThatItGetsAlone) {
  for_each([](const std::string& encoding) {
    const bool sinks = encoding.find("stick-breaking") == std::string::npos;
    for (const auto& [train, window] :
         {std::pair{"fused", 0}, {"fused", 20}, {"plain", 20}, {"fused, objective: masked", 20}}) {
      const bool masked = std::string_view(train).ends_with("masked");
      if (masked && is_causal_only(encoding)) {
        continue;
      }
      const Rig rig(spec_of(
          encoding, fmt::format("seq_len: 100, train: {{batch_tokens: 100, kernels: {}}}, model: "
                                "{{document_mask: true, "
                                "window: {}, kv_heads: 1, qk_norm: true, canon: true, sinks: {}}}",
                                train, window, sinks)));
      rig.perturb(0.2);
      Batch packed = rig.batch(1);
      std::ranges::fill(packed.targets, kIgnoredTarget);
      std::ranges::replace(packed.inputs, kEndOfText, 0);
      packed.inputs[36] = packed.inputs[37] = packed.inputs[81] = kEndOfText;
      const at::Tensor together = rig.logits(packed);
      for (const auto& [first, end] : {std::pair(0, 37), {37, 38}, {38, 82}, {82, 100}}) {
        Batch alone = packed;
        alone.length = end - first;
        alone.inputs.assign(packed.inputs.begin() + first, packed.inputs.begin() + end);
        alone.targets.resize(alone.length);
        alone.positions.clear();
        for (std::size_t stream = 0; stream < packed.positions.size(); stream += packed.length) {
          std::copy_n(&packed.positions[stream + first], alone.length,
                      std::back_inserter(alone.positions));
        }
        EXPECT_LT(relative_error(together.slice(1, first, end), rig.logits(alone)), 1e-5)
            << train << " " << first;
      }
    }
  });
}

/// As the first step of a sample does.
TEST_P(EveryEncoding, TakesAWindowOfOneToken) {
  for_each([](const std::string& encoding) {
    const auto logits = [&](const std::string& more) {
      const Rig rig(spec_of(encoding, more));
      rig.perturb();
      return rig.logits(rig.dataset->training_batch(1, 1, 0, 1));
    };
    EXPECT_LT(relative_error(logits(""), logits("train: {kernels: plain}")), 1e-5);
  });
}

TEST_P(EveryEncoding, SharesAllOtherWeightsWithNoneYetHasAnEffect) {
  const Rig none(spec_of("none"));
  none.perturb(0.3);
  for_each([&](const std::string& encoding) {
    for (const char* train : {"kernels: fused", "kernels: plain", "precision: bf16"}) {
      const std::string more = std::string("train: {") + train + "}";
      const Rig rig(spec_of(encoding, more));
      const Rig baseline(spec_of("none", more));
      rig.perturb(0.3);
      baseline.perturb(0.3);
      const double change = relative_error(rig.logits(rig.batch(1)), baseline.logits(rig.batch(1)));
      EXPECT_EQ(change > 1e-3, encoding != "none") << train << ": " << change;
      const ParameterList& own = rig.replicas.model().parameters();
      for (const auto& slot : none.replicas.model().parameters()) {
        const auto same = std::ranges::find(own, slot->name, &ParameterSlot::name);
        EXPECT_TRUE(same != own.end() && (*same)->tensor.equal(slot->tensor)) << slot->name;
      }
    }
  });
}

TEST_P(EveryEncoding, GetsTheSameGradientsOnEveryPath) {
  for_each([](const std::string& encoding) {
    // Off the CPU, attention dropout decides between ATen's fused attention and explicit scores.
    for (const std::string dropout : {"0", "0.1"}) {
      const auto gradients = [&](const std::string& train) {
        // Long enough for several blocks and tiles.
        Rig rig(spec_of(encoding,
                        fmt::format("seq_len: 530, model: {{layers: 1, attention_dropout: {}}}, "
                                    "train: {{batch_tokens: 530, {}}}",
                                    dropout, train)));
        rig.perturb();
        rig.train_step.compute_gradients(1);
        rig.failures.throw_if_any_failed();
        std::map<std::string, at::Tensor> by_parameter;
        for (const auto& slot : rig.replicas.model().parameters()) {
          EXPECT_GT(slot->tensor.grad().abs().max().item<double>(), 0) << slot->name;
          by_parameter[slot->name] = slot->tensor.grad();
        }
        return std::pair(rig.train_step.gradients(), by_parameter);
      };
      const auto [fused, fused_parts] = gradients("recompute: true");
      const auto [plain, plain_parts] = gradients("kernels: plain");
      EXPECT_LT(relative_error(fused, plain), 2e-5) << dropout;
      // A small table's error is lost in the whole. A gradient that is 0 in exact arithmetic, as of
      // a bias that all scores share, is only rounding, hence the floor.
      const double floor = 1e-4 * plain.abs().max().item<double>();
      for (const auto& [name, expected] : plain_parts) {
        EXPECT_LT(relative_error(fused_parts.at(name), expected, floor), 1e-3) << name << dropout;
      }
    }
  });
}

/// The reference tests tie plain CPU code to PyTorch; this ties each device's whole step to that.
TEST_P(EveryEncoding, TrainsAsPlainCpuCodeDoes) {
  for_each([](const std::string& encoding) {
    const std::string train = "train: {clip: 0.1, weight_decay: 0.1, eps: 1e-4";
    Rig rig(spec_of(encoding, train + "}"));
    Rig plain(small_spec(fmt::format("{{encoding: {}, {}, kernels: plain}}}}", encoding, train)));
    rig.perturb();
    plain.perturb();
    EXPECT_NEAR(rig.train().back(), plain.train().back(), 1e-5);
    EXPECT_LT(relative_error(rig.replicas.values(), plain.replicas.values()), 1e-5);
  });
}

/// bf16 holds whole numbers only up to 256, so positions that passed through it would blur late in
/// the window.
TEST_P(EveryEncoding, UnderBf16IsAsExactLateInAWindowAsEarly) {
  for_each([](const std::string& encoding) {
    const auto logits = [&](const std::string& precision, at::ScalarType weights = at::kFloat) {
      const Rig rig(spec_of(
          encoding, "seq_len: 1100, model: {layers: 1}, train: {batch_tokens: 1100, precision: " +
                        precision + "}"));
      rig.perturb(0.5);
      for (const auto& slot : rig.replicas.model().parameters()) {
        slot->tensor.detach().copy_(slot->tensor.detach().to(weights));
      }
      return rig.logits(rig.batch(1)).to(at::kDouble);
    };
    const at::Tensor exact = logits("float32");
    const at::Tensor errors = logits("bf16").sub(exact).abs();
    // Encodings amplify a rounding differently: CoPE sums it over its gates. So the yardstick is
    // what rounding the weights does in float32, and the activations may cost as much again.
    const at::Tensor by_weights = logits("float32", at::kBFloat16).sub(exact).abs();
    EXPECT_LT(errors.mean().item<double>(), 2 * by_weights.mean().item<double>());
    EXPECT_LT(errors.slice(1, 900).mean().item<double>(),
              2 * errors.slice(1, 0, 200).mean().item<double>());
  });
}

TEST_P(EveryEncoding, WithoutTheCausalMaskTellsOrderOrIsRefusedByName) {
  for_each([](const std::string& encoding) {
    const auto masked = [&](const std::string& more) {
      return spec_of(encoding, "train: {objective: masked, batch_tokens: 12, " + more + "}");
    };
    if (is_causal_only(encoding)) {
      EXPECT_TRUE(refuses([&] { masked(""); }, {"is defined only causally"}));
      return;
    }
    const Rig rig(masked("kernels: fused"));
    const Rig plain(masked("kernels: plain"));
    rig.perturb(0.3);
    plain.perturb(0.3);
    Batch batch = rig.batch(1);
    const at::Tensor before = rig.logits(batch);
    EXPECT_LT(relative_error(before, plain.logits(batch)), 1e-5);
    std::ranges::rotate(batch.inputs, batch.inputs.begin() + 5);
    const double change = relative_error(rig.logits(batch).roll(5, 1), before);
    // Without the mask, every query of scalable softmax counts the same keys.
    EXPECT_EQ(change > 1e-4, encoding != "none" && encoding != "scalable-softmax") << change;
  });
}

TEST_P(EveryEncoding, KeepsNothingOfALongerWindow) {
  for_each([](const std::string& encoding) {
    const Rig rig(spec_of(encoding, "train: {precision: bf16}"));
    const at::Tensor before = rig.logits(rig.batch(1));
    const std::int64_t length =
        std::min<std::int64_t>(96, rig.replicas.model().encoding().longest_input().value_or(96));
    EXPECT_TRUE(
        rig.logits(rig.dataset->training_batch(1, length, 0, 1)).isfinite().all().item<bool>());
    EXPECT_TRUE(rig.logits(rig.batch(1)).equal(before));
  });
}

TEST_P(EveryEncoding, ResumesBitForBit) {
  const auto check = [](const std::string& encoding, const std::string& precision) {
    const RunSpec spec = spec_of(
        encoding,
        "model: {dropout: 0.1}, train: {deterministic: true, precision: " + precision + "}");
    const TemporaryFolder folder;
    Rig unbroken(spec);
    unbroken.train_step.run(1);
    save_checkpoint(folder.path() / "a.h5", {}, unbroken.replicas, &unbroken.train_step,
                    unbroken.process_group());
    Rig resumed(spec);
    load_checkpoint(folder.path() / "a.h5", resumed.replicas, &resumed.train_step);
    for (const std::int64_t step : {2, 3}) {
      EXPECT_EQ(resumed.train_step.run(step).loss, unbroken.train_step.run(step).loss);
    }
    EXPECT_TRUE(resumed.replicas.values().equal(unbroken.replicas.values()));
  };
  for_each([&](const std::string& encoding) {
    check(encoding, "float32");
    check(encoding, "bf16");
  });
}

TEST_P(EveryEncoding, ReadsBackItsResolvedSettings) {
  for_each([](const std::string& encoding) {
    const RunSpec spec = spec_of(encoding);
    EXPECT_EQ(run_id(small_spec(spec.resolved.json()), "data"), run_id(spec, "data"));
  });
}

INSTANTIATE_TEST_SUITE_P(Devices, EveryEncoding, ::testing::ValuesIn(devices()),
                         [](const auto& given) { return given.param; });

}  // namespace
}  // namespace posweep::testing
