#include "trainer/optim/optimizer.h"

#include <algorithm>

#include "trainer/optim/schedule.h"

namespace posweep {
namespace {

/// An empty group with the optimizer settings that `slot` needs.
ParameterGroup group_for(const ParameterSlot& slot, const OptimizerOptions& options) {
  const bool matrices = options.rule->wants_matrices() && !slot.stacked_rows.empty();
  const bool decays = slot.role == Role::matrix || slot.role == Role::token_table;
  const double rate = matrices ? slot.scales.orthogonal_rate : slot.scales.rate;
  // A step decays a weight by lr x weight_decay. Dividing by `rate` keeps muP from changing that.
  return {decays ? options.weight_decay / rate : 0, matrices, rate, slot.scales.epsilon};
}

bool alike(const ParameterGroup& a, const ParameterGroup& b) {
  return a.weight_decay == b.weight_decay && a.matrices == b.matrices &&
         a.rate_scale == b.rate_scale && a.epsilon_scale == b.epsilon_scale;
}

}  // namespace

Optimizer::Optimizer(const OptimizerOptions& options, std::int64_t steps, const FlatLayout& layout,
                     IndexRange range, const at::Tensor& values, const at::Tensor& gradients,
                     at::ScalarType product_type)
    : options_(options), steps_(steps), range_(range), product_type_(product_type) {
  for (const std::string& name : options.rule->state_names()) {
    state_[name] = values.new_zeros({range.count});
  }
  const auto add = [&](const ParameterGroup& kind, IndexRange whole, at::IntArrayRef shape) {
    if (const IndexRange own = overlap(whole, range); own.count > 0) {
      const auto found = std::ranges::find_if(groups_, std::bind_front(alike, kind));
      ParameterGroup& group = found == groups_.end() ? groups_.emplace_back(kind) : *found;
      group.values.push_back(values.narrow(0, own.first, own.count).view(shape));
      group.gradients.push_back(gradients.narrow(0, own.first, own.count).view(shape));
      for (const auto& [name, buffer] : state_) {
        group.state[name].push_back(
            buffer.narrow(0, own.first - range.first, own.count).view(shape));
      }
    }
  };
  const ParameterList& parameters = layout.parameters();
  for (std::size_t first = 0, last = 0; first < parameters.size(); first = ++last) {
    std::int64_t start = layout.range_of(first).first;
    const ParameterGroup kind = group_for(*parameters[first], options);
    if (kind.matrices) {
      const std::int64_t columns = parameters[first]->shape[1];
      for (const std::int64_t rows : parameters[first]->stacked_rows) {
        add(kind, {start, rows * columns}, {rows, columns});
        start += rows * columns;
      }
      continue;
    }
    while (last + 1 < parameters.size() && alike(group_for(*parameters[last + 1], options), kind)) {
      ++last;
    }
    add(kind, {start, layout.range_of(last).end() - start}, {-1});
  }
}

void Optimizer::update(std::int64_t step, const at::Tensor& divisor) {
  const double lr = learning_rate(options_, step, steps_);
  const double previous = learning_rate(options_, step - 1, steps_);
  for (const ParameterGroup& group : groups_) {
    options_.rule->update(
        group, {step, lr * group.rate_scale, previous * group.rate_scale, divisor, product_type_});
  }
}

}  // namespace posweep
