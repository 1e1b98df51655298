#include "launch/program.h"

int main(int argc, char** argv) {
  return posweep::run_program(argc, argv, posweep::built_in_encodings());
}
