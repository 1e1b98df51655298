#include "trainer/optim/optimizer.h"

#include "trainer/optim/schedule.h"

namespace posweep {
namespace {

enum Group : std::uint8_t { kUndecayed, kDecayed, kMatrices };

}  // namespace

Optimizer::Optimizer(const OptimizerOptions& options, std::int64_t steps, const FlatLayout& layout,
                     IndexRange range, const at::Tensor& values, const at::Tensor& gradients,
                     at::ScalarType product_type)
    : options_(options),
      steps_(steps),
      range_(range),
      product_type_(product_type),
      groups_{{0}, {options.weight_decay}, {options.weight_decay, /*matrices=*/true}} {
  for (const std::string& name : options.rule->state_names()) {
    state_[name] = values.new_zeros({range.count});
  }
  const auto add = [&](Group kind, IndexRange whole, at::IntArrayRef shape) {
    if (const IndexRange own = overlap(whole, range); own.count > 0) {
      ParameterGroup& group = groups_[kind];
      group.values.push_back(values.narrow(0, own.first, own.count).view(shape));
      group.gradients.push_back(gradients.narrow(0, own.first, own.count).view(shape));
      for (const auto& [name, buffer] : state_) {
        group.state[name].push_back(
            buffer.narrow(0, own.first - range.first, own.count).view(shape));
      }
    }
  };
  const ParameterList& parameters = layout.parameters();
  const auto group_of = [&](std::size_t index) {
    const ParameterSlot& slot = *parameters[index];
    if (options.rule->wants_matrices() && !slot.stacked_rows.empty()) {
      return kMatrices;
    }
    return slot.role == Role::matrix || slot.role == Role::token_table ? kDecayed : kUndecayed;
  };
  for (std::size_t first = 0, last = 0; first < parameters.size(); first = ++last) {
    std::int64_t start = layout.place(first).first;
    if (group_of(first) == kMatrices) {
      const std::int64_t columns = parameters[first]->shape[1];
      for (const std::int64_t rows : parameters[first]->stacked_rows) {
        add(kMatrices, {start, rows * columns}, {rows, columns});
        start += rows * columns;
      }
      continue;
    }
    while (last + 1 < parameters.size() && group_of(last + 1) == group_of(first)) {
      ++last;
    }
    add(group_of(first), {start, layout.place(last).end() - start}, {-1});
  }
  std::erase_if(groups_, [](const ParameterGroup& group) { return group.values.empty(); });
}

void Optimizer::update(std::int64_t step, const at::Tensor& divisor) {
  const UpdateInputs inputs{step, learning_rate(options_, step, steps_),
                            learning_rate(options_, step - 1, steps_), divisor, product_type_};
  for (const ParameterGroup& group : groups_) {
    options_.rule->update(group, inputs);
  }
}

}  // namespace posweep
