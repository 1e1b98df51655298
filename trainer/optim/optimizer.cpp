#include "trainer/optim/optimizer.h"

#include "trainer/optim/schedule.h"

namespace posweep {
namespace {

bool decays(const ParameterSlot& slot) {
  return slot.role == Role::matrix || slot.role == Role::token_table;
}

}  // namespace

Optimizer::Optimizer(const OptimizerOptions& options, std::int64_t steps, const FlatLayout& layout,
                     IndexRange range, const at::Tensor& values, const at::Tensor& gradients)
    : options_(options), steps_(steps), range_(range), groups_{{0}, {options.weight_decay}} {
  for (const std::string& name : options.rule->state_names()) {
    state_[name] = values.new_zeros({range.count});
  }
  const ParameterList& parameters = layout.parameters();
  for (std::size_t first = 0, last = 0; first < parameters.size(); first = ++last) {
    const bool decayed = decays(*parameters[first]);
    while (last + 1 < parameters.size() && decays(*parameters[last + 1]) == decayed) {
      ++last;
    }
    const std::int64_t start = layout.place(first).first;
    const IndexRange stretch = overlap({start, layout.place(last).end() - start}, range);
    if (stretch.count > 0) {
      ParameterGroup& group = groups_[decayed ? 1 : 0];
      group.values.push_back(values.narrow(0, stretch.first, stretch.count));
      group.gradients.push_back(gradients.narrow(0, stretch.first, stretch.count));
      for (const auto& [name, buffer] : state_) {
        group.state[name].push_back(buffer.narrow(0, stretch.first - range.first, stretch.count));
      }
    }
  }
  std::erase_if(groups_, [](const ParameterGroup& group) { return group.values.empty(); });
}

void Optimizer::update(std::int64_t step, const at::Tensor& divisor) {
  const UpdateInputs inputs{step, learning_rate(options_, step, steps_),
                            learning_rate(options_, step - 1, steps_), divisor};
  for (const ParameterGroup& group : groups_) {
    options_.rule->update(group, inputs);
  }
}

}  // namespace posweep
