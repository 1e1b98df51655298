#include "trainer/optim/options.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "support/choices.h"
#include "trainer/optim/update_rule.h"

namespace posweep {
namespace {

struct RuleType {
  const char* name;
  std::shared_ptr<const UpdateRule> (*read)(Options&);
};

// The first is the default.
constexpr std::array kRules = {RuleType{"adamw", read_adamw}, RuleType{"nesterov", read_nesterov},
                               RuleType{"muon", read_muon}};

}  // namespace

OptimizerOptions read_optimizer_options(Options& options) {
  std::vector<std::string> names;
  std::ranges::transform(kRules, std::back_inserter(names), &RuleType::name);
  const std::string chosen = options.choice("optimizer", names, "update rule");
  OptimizerOptions read;
  read.lr = options.number("lr", kDefaultLearningRate, Range::above(0), "peak learning rate");
  read.decay = choose<Decay>(options, "decay", {"cosine", "linear", "constant", "wsd"},
                             "of the learning rate after warm-up");
  read.warmup = options.number("warmup", 0.05, Range::between(0, kMaxSteps),
                               "linear warm-up: a share of the steps if below 1, else steps");
  read.decay_share = options.number("decay_share", 0.2, Range{0, 1, true}.searched({0.2, 2}),
                                    "the last share of the steps, in which wsd's rate falls");
  read.final_lr_ratio =
      options.number("final_lr_ratio", 0.1, Range::between(0, 1).searched({0.1, 4}),
                     "the last step's rate as a share of the peak");
  // Read every rule's keys, not just the chosen rule's: stored settings contain them all, and
  // existing run ids hash them.
  for (const RuleType& type : kRules) {
    if (const auto rule = type.read(options); type.name == chosen) {
      read.rule = rule;
    }
  }
  read.weight_decay = options.number("weight_decay", 0.01, Range::at_least(0).searched({0.1, 4}),
                                     "decoupled; on matrices and token tables only");
  read.clip = options.number("clip", 1, Range::at_least(0).searched({1, 4}),
                             "largest gradient norm; 0 for no limit");
  if (read.warmup >= 1 && read.warmup != std::floor(read.warmup)) {
    options.reject("warmup", "must be a share below 1 or a whole number of steps");
  }
  return read;
}

}  // namespace posweep
