// Encodings that work on blocks of queries must not notice where the blocks end.

#include <ATen/Context.h>
#include <ATen/ops/randn.h>

#include "tests/encodings/fixture.h"
#include "tests/trainer/encoding_cases.h"
#include "trainer/kernels/kernels.h"

namespace posweep::testing {
namespace {

/// The output, and the gradients of the inputs and the parameters.
Tensors attend(const Alone& alone, const Tensors& inputs, std::int64_t block_size) {
  Tensors leaves = inputs;
  for (const auto& slot : alone.parameters) {
    leaves.push_back(slot->tensor);
  }
  for (const at::Tensor& leaf : leaves) {
    leaf.requires_grad_().mutable_grad() = leaf.new_zeros(leaf.sizes());
  }
  const Encoding& encoding = *alone.encoding;
  const EncodingContext context = alone.context(inputs[0].size(1));
  const Kernels kernels;  // the backward pass uses them
  Tensors results = {kernels.attention({.qkv = inputs[0],
                                        .scale = 0.5,
                                        .causal = context.causal,
                                        .terms = encoding.score_terms(inputs[1], 0.5, context),
                                        .block_size = block_size})};
  results[0].sin().sum().backward();
  for (const at::Tensor& leaf : leaves) {
    results.push_back(leaf.grad());
  }
  return results;
}

TEST(Blocks, TheirSizeChangesNoOutputOrGradient) {
  at::manual_seed(1);
  const Tensors inputs = {at::randn({2, 23, 3, 3, 5}, at::kDouble),
                          at::randn({2, 23, 15}, at::kDouble)};
  int checked = 0;
  for (const std::string& entry : encoding_cases()) {
    for (const bool causal : {true, false}) {
      if (entry.starts_with("{type: hybrid") || entry.starts_with("{type: rope") ||
          (!causal && is_causal_only(entry))) {
        continue;
      }
      const Alone alone(entry, {.width = 15, .heads = 3, .causal = causal}, at::kDouble);
      if (!alone.encoding->traits().works_on_blocks) {
        continue;
      }
      ++checked;
      for (const auto& slot : alone.parameters) {
        slot->tensor.add_(at::randn(slot->shape, at::kDouble) * 0.3);
      }
      alone.encoding->constrain();
      const Tensors whole = attend(alone, inputs, 23);
      for (const int size : {1, 5, 7}) {
        const Tensors parts = attend(alone, inputs, size);
        for (std::size_t i = 0; i < whole.size(); ++i) {
          EXPECT_TRUE(near(parts[i], whole[i], 1e-9)) << entry << causal << size << " result " << i;
        }
      }
    }
  }
  EXPECT_GE(checked, 12);
}

TEST(Blocks, CopeOnADivergedModelGivesNanAndNoBadIndex) {
  const Alone cope("cope", {.width = 4, .heads = 1});
  const Tensors inputs = {at::zeros({1, 5, 3, 1, 4}) / 0, at::zeros({1, 5, 4})};
  EXPECT_TRUE(attend(cope, inputs, 0)[0].isnan().all().item<bool>());
}

}  // namespace
}  // namespace posweep::testing
