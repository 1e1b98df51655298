#include "trainer/run/run_writer.h"

#include <utility>

namespace posweep {

RunWriter::RunWriter(const RunRequest& request, Communicator& group, FailureSync& failures)
    : request_(request), group_(group), failures_(failures) {}

void RunWriter::require_ownership() {
  lost_ = lost_ || (request_.hooks.still_owned && !request_.hooks.still_owned());
  if (lost_) {
    throw std::runtime_error("another job has taken over " + request_.folder.path().string());
  }
}

bool RunWriter::ownership_lost() { return !group_.broadcast(lost_ ? "lost" : "").empty(); }

void RunWriter::publish(const std::function<void()>& write) {
  failures_.attempt_on_root([&] {
    require_ownership();
    write();
  });
}

void RunWriter::log(const std::string& message) {
  publish([&] { request_.folder.log(message); });
}

void RunWriter::rewind_curve(std::int64_t step, std::int64_t first_validation) {
  publish([&] {
    auto [points, damage] = request_.folder.read_curve(step, /*done=*/false);
    if (!damage.empty()) {
      request_.folder.set_aside("curve.csv", damage);
    }
    std::erase_if(points, [&](const CurvePoint& point) {
      return point.step > step || (point.step >= first_validation && point.split == "valid");
    });
    request_.folder.write_curve(points);
  });
}

void RunWriter::add_to_curve(const CurvePoint& point) {
  failures_.attempt_on_root([&] {
    unwritten_.push_back(point);
    if (request_.hooks.on_curve_point) {
      request_.hooks.on_curve_point(point);
    }
  });
}

void RunWriter::flush(const RunState& state, bool now) {
  if (!now && since_flush_.seconds() < 5) {
    return;
  }
  since_flush_ = {};
  publish([&] {
    if (!unwritten_.empty()) {
      request_.folder.append_to_curve(std::exchange(unwritten_, {}));
      request_.folder.sync_curve();
    }
    request_.folder.write_state(state);
  });
}

}  // namespace posweep
