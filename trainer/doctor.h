#pragma once

#include <string>
#include <vector>

#include "trainer/run.h"

namespace posweep {

struct Finding {
  std::string subject;
  bool sound = true;
  std::string detail;
};

/// Tries this rank's device: a sum over `world` the way gradients take, and a training step with
/// each encoding against ordinary operations on the CPU. Every rank calls this together.
std::vector<Finding> examine_device(DeviceChoice choice, const EncodingTable& encodings,
                                    const Resources& resources, Communicator& world);

}  // namespace posweep
