#include "trainer/kernels/layers.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>

#include "trainer/kernels/autograd.h"
#include "trainer/kernels/gpu/operations.h"
#include "trainer/kernels/product.h"
#include "trainer/kernels/threads.h"

namespace posweep {
namespace {

using Untracked = at::AutoDispatchBelowADInplaceOrView;

at::Tensor as_rows(const at::Tensor& x) { return x.view({-1, x.size(-1)}); }

std::int64_t row_count(const at::Tensor& x) { return x.numel() / x.size(-1); }

/// x [..., in] times matrix [in, out].
at::Tensor product(const at::Tensor& x, const at::Tensor& matrix) {
  const Untracked untracked;
  std::vector<std::int64_t> shape = x.sizes().vec();
  shape.back() = matrix.size(1);
  at::Tensor y = x.new_empty(shape);
  multiply_into(as_rows(y), as_rows(x), matrix);
  return y;
}

/// Adds the weight's gradient to its buffer, and returns the input's.
at::Tensor product_backward(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& dy) {
  const at::Tensor d_weight = gradient_buffer(weight);
  const Untracked untracked;
  multiply_into(d_weight, as_rows(dy).t(), as_rows(x), /*add=*/true);
  return product(dy, weight);
}

/// A vector parameter's gradient, summed over rows by several threads and then in a fixed order.
class ColumnSums {
 public:
  explicit ColumnSums(const at::Tensor& parameter) {
    if (parameter.defined()) {
      gradient_ = gradient_buffer(parameter);
      if (free_threads() > 1) {
        parts_ = gradient_.new_zeros({free_threads(), gradient_.numel()});
      }
    }
  }

  float* of(std::int64_t part) const {
    return parts_.defined() ? floats(parts_, part * gradient_.numel()) : floats(gradient_);
  }

  void finish() const {
    if (parts_.defined()) {
      gradient_.add_(parts_.sum(0));
    }
  }

 private:
  at::Tensor gradient_;
  at::Tensor parts_;
};

/// Calls task(part, rows, offset of their first value) for each thread's share of x's rows.
template <typename Task>
void for_rows_of(const at::Tensor& x, const Task& task) {
  const std::int64_t width = x.size(-1);
  for_row_ranges(row_count(x), [&](std::int64_t part, IndexRange range) {
    task(part, cpu::Rows{range.count, width}, range.first * width);
  });
}

/// Unlike autocast, this adds the weight's and the bias's gradients without rounding them to bf16.
at::Tensor linear_in_bf16(const at::Tensor& x, const Weights& weights) {
  const auto rounded = [](const at::Tensor& given) {
    return given.defined() ? given.detach().to(at::kBFloat16).contiguous() : given;
  };
  const at::Tensor input = rounded(x);
  const at::Tensor weight = rounded(weights.weight);
  return with_gradient(
      at::linear(input, weight, rounded(weights.bias)), {x, weights.weight},
      [input, weight, weights, type = x.scalar_type()](const at::Tensor& dy) {
        multiply_into(gradient_buffer(weights.weight), as_rows(dy).t(), as_rows(input), true);
        if (weights.bias.defined()) {
          gradient_buffer(weights.bias).add_(as_rows(dy).sum(0, false, at::kFloat));
        }
        const at::Tensor dx = input.new_empty(input.sizes(), type);
        multiply_into(as_rows(dx), as_rows(dy), weight);
        return Tensors{dx, {}};
      });
}

}  // namespace

at::Tensor linear(Compute compute, const at::Tensor& x, const Weights& weights,
                  const at::Tensor& residual) {
  if (!compute.uses_cpu_kernels(x)) {
    const at::Tensor y =
        compute.fused && compute.bf16
            ? linear_in_bf16(x, weights)
            : at::linear(compute.for_product(x), compute.for_product(weights.weight),
                         compute.for_product(weights.bias));
    return residual.defined() ? Dropout().add(compute, residual, y) : y;
  }
  const at::Tensor input = x.contiguous();
  const at::Tensor added = residual.defined() ? residual.contiguous() : residual;
  const at::Tensor y = product(input, weights.weight.detach().t());
  if (weights.bias.defined() || added.defined()) {
    for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().add_bias(rows, floats(weights.bias), floats(added, at), floats(y, at));
    });
  }
  return with_gradient(y, {input, added, weights.weight}, [input, weights](const at::Tensor& dy) {
    if (weights.bias.defined()) {
      const ColumnSums d_bias(weights.bias);
      for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
        cpu::row_kernels().sum_columns(rows, floats(dy, at), d_bias.of(part));
      });
      d_bias.finish();
    }
    return Tensors{product_backward(input, weights.weight, dy), dy, {}};
  });
}

at::Tensor activate(const at::Tensor& x, cpu::Activation activation) {
  if (activation == cpu::Activation::relu) {
    return x.relu();
  }
  if (activation == cpu::Activation::silu) {
    return at::silu(x);
  }
  return at::gelu(x, activation == cpu::Activation::gelu_tanh ? "tanh" : "none");
}

at::Tensor activated_linear(Compute compute, const at::Tensor& x, const Weights& weights,
                            cpu::Activation activation) {
  if (!compute.uses_cpu_kernels(x)) {
    return activate(linear(compute, x, weights), activation);
  }
  const at::Tensor input = x.contiguous();
  const at::Tensor slopes = product(input, weights.weight.detach().t());
  const at::Tensor y = slopes.new_empty(slopes.sizes());
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().activate(rows, activation, floats(weights.bias), floats(slopes, at),
                                floats(y, at));
  });
  return with_gradient(y, {input, weights.weight}, [input, weights, slopes](const at::Tensor& dy) {
    const ColumnSums d_bias(weights.bias);
    for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().activate_backward(rows, floats(dy, at), floats(slopes, at),
                                           d_bias.of(part));
    });
    d_bias.finish();
    return Tensors{product_backward(input, weights.weight, slopes), {}};
  });
}

at::Tensor normalise(Compute compute, const at::Tensor& x, const Weights& weights, double epsilon,
                     bool centred, bool for_products) {
  if (const gpu::Kernels* own = compute.own_kernels();
      own != nullptr && for_products && gpu::can_normalise(x)) {
    return gpu::normalise(*own, x, weights, epsilon, centred);
  }
  const std::int64_t width = x.size(-1);
  if (!compute.uses_cpu_kernels(x)) {
    return centred ? at::layer_norm(x, {width}, weights.weight, weights.bias, epsilon)
                   : at::rms_norm(x, {width}, weights.weight, epsilon);
  }
  const cpu::Norm norm{floats(weights.weight), floats(weights.bias), static_cast<float>(epsilon),
                       centred};
  const at::Tensor input = x.contiguous();
  const at::Tensor y = input.new_empty(input.sizes());
  const at::Tensor moments = input.new_empty({row_count(input), 2});
  for_rows_of(y, [&](std::int64_t /*part*/, cpu::Rows rows, std::int64_t at) {
    cpu::row_kernels().normalise(rows, norm, floats(input, at), floats(y, at),
                                 floats(moments, at / width * 2));
  });
  return with_gradient(y, {input, weights.weight}, [=](const at::Tensor& dy) {
    const at::Tensor dx = dy.new_empty(dy.sizes());
    const ColumnSums d_gain(weights.weight);
    const ColumnSums d_bias(weights.bias);
    for_rows_of(dy, [&](std::int64_t part, cpu::Rows rows, std::int64_t at) {
      cpu::row_kernels().normalise_backward(rows, norm, floats(input, at),
                                            floats(moments, at / width * 2), floats(dy, at),
                                            floats(dx, at), d_gain.of(part), d_bias.of(part));
    });
    d_gain.finish();
    d_bias.finish();
    return Tensors{dx, {}};
  });
}

at::Tensor look_up(Compute compute, const at::Tensor& table, const at::Tensor& ids) {
  if (!compute.uses_cpu_kernels(table)) {
    return at::embedding(table, ids);
  }
  // ATen's backward pass would fill and add a whole table for every micro-batch.
  return with_gradient(at::embedding(table.detach(), ids), {table},
                       [table, ids](const at::Tensor& dy) {
                         gradient_buffer(table).index_add_(0, ids.flatten(), as_rows(dy));
                         return Tensors(1);
                       });
}

}  // namespace posweep
