#include "launch/command.h"

namespace posweep {

// Each is defined in the file of its name in this folder.
Command encodings_command();
Command bench_command();

std::vector<Command> all_commands() {
  return {
      encodings_command(),
      bench_command(),
  };
}

}  // namespace posweep
