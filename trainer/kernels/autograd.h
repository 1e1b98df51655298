#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "trainer/kernels/tensors.h"

namespace posweep {

/// Makes `output`, which was computed without autograd, a function of `inputs`. `backward` gets the
/// output's gradient, contiguous, and returns one for each input; inputs and their gradients may be
/// undefined. It runs once, and must not hold `output` itself, which would never be freed.
at::Tensor with_gradient(const at::Tensor& output, const Tensors& inputs,
                         std::function<Tensors(const at::Tensor&)> backward);

/// The same for several outputs.
Tensors with_gradients(const Tensors& outputs, const Tensors& inputs,
                       std::function<Tensors(const Tensors&)> backward);

/// function(inputs), keeping nothing but the inputs: the backward pass runs it again. Parameters
/// that it reads get their gradients then.
at::Tensor recomputed(const Tensors& inputs,
                      const std::function<at::Tensor(const Tensors&)>& function);

/// Runs function(inputs) again and returns the inputs' gradients, given the output's `gradient`.
Tensors gradients_of(const std::function<at::Tensor(const Tensors&)>& function,
                     const Tensors& inputs, const at::Tensor& gradient);

/// The buffer in which a parameter's gradient is summed. Fused operations add to it directly,
/// which spares a temporary of the parameter's size and a pass over it.
at::Tensor gradient_buffer(const at::Tensor& parameter);

}  // namespace posweep
