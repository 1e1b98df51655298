#include "launch/commands/checkpoint_arguments.h"

namespace posweep {
namespace {

void read_stride(const Invocation& given, MeasureRequest& request) {
  if (given.has("--stride")) {
    request.stride = given.integer("--stride", 0);
    if (request.stride < 0) {
      throw InputError("--stride must be at least 0, but is " + given.text("--stride"));
    }
  }
}

}  // namespace

Command eval_command() {
  return measuring_command(
      "eval", "Print a checkpoint's loss, perplexities and bits a byte",
      {{"--stride", "N", "Slide the windows by N tokens; 0 for no overlap (as the run did)"}}, {},
      read_stride);
}

}  // namespace posweep
