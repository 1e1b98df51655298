#include "launch/cli/commands/checkpoint_arguments.h"

namespace posweep {
namespace {

void read_stride(const Invocation& given, MeasureRequest& request) {
  if (given.has("--stride")) {
    request.stride = given.integer("--stride", 0, Range::at_least(0));
  }
}

}  // namespace

Command eval_command() {
  return measuring_command(
      "eval", "Print a checkpoint's loss, perplexities and bits per byte",
      {{"--stride", "N", "Slide the windows by N tokens; 0 for no overlap (as the run did)"}}, {},
      read_stride);
}

}  // namespace posweep
