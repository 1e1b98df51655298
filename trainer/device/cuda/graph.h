#pragma once

#include <functional>

namespace posweep {

/// A Capture, as a CUDA graph on the current card.
std::function<void()> capture_graph(const std::function<void()>& work);

}  // namespace posweep
