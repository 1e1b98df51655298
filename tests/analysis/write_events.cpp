// write_events FOLDER FIRST LAST VALUE: one start of a run, for test_tensorboard.py.

#include <string>

#include "analysis/tensorboard.h"

int main(int count, char** words) {
  if (count != 5) {
    return 2;
  }
  posweep::TensorBoardWriter writer(words[1]);
  for (auto step = std::stoll(words[2]); step <= std::stoll(words[3]); ++step) {
    writer.add_scalar("loss/train", step, std::stod(words[4]));
    if (step % 5 == 0) {
      writer.add_scalar("loss/valid", step, -std::stod(words[4]));
    }
  }
}
