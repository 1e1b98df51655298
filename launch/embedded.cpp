#include "launch/embedded.h"

// ccache:disable, since it would not notice that an embedded file has changed.
#define POSWEEP_EMBED(function, file)                              \
  asm(".pushsection .rodata\n"                                     \
      "posweep_" #function "_begin: .incbin \"" file               \
      "\"\n"                                                       \
      "posweep_" #function                                         \
      "_end:\n"                                                    \
      ".popsection");                                              \
  extern "C" const char posweep_##function##_begin[];              \
  extern "C" const char posweep_##function##_end[];                \
  std::string_view posweep::function() {                           \
    return {posweep_##function##_begin, posweep_##function##_end}; \
  }

POSWEEP_EMBED(demo_sweep, POSWEEP_SOURCES "/sweeps/demo.yaml")
POSWEEP_EMBED(demo_corpus, POSWEEP_DEMO_CORPUS)
POSWEEP_EMBED(supervise_script, POSWEEP_SOURCES "/slurm/supervise.sh")
