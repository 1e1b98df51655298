#include "trainer/checkpoint/options.h"

#include "support/choices.h"

namespace posweep {

CheckpointOptions read_checkpoint_options(Options& options) {
  CheckpointOptions checkpoint;
  checkpoint.every = options.integer("every", 0, Range::at_least(0),
                                     "steps between checkpoints; 0 for the timer alone");
  checkpoint.minutes =
      options.number("minutes", 10, Range::above(0), "the longest time between checkpoints");
  checkpoint.keep = choose<Keep>(
      options, "keep", {"weights", "last", "all", "none"},
      "what a finished run keeps: its weights, the last or all checkpoints too, or nothing");
  options.finish();
  return checkpoint;
}

}  // namespace posweep
