#include "trainer/journal.h"

#include <utility>

namespace posweep {

Journal::Journal(const RunRequest& request, Communicator& group, Agreement& agreement)
    : request_(request), group_(group), agreement_(agreement) {}

void Journal::require_ownership() {
  lost_ = lost_ || (request_.hooks.still_owned && !request_.hooks.still_owned());
  if (lost_) {
    throw std::runtime_error("another job has taken over " + request_.folder.path().string());
  }
}

bool Journal::ownership_lost() { return !group_.broadcast(lost_ ? "lost" : "").empty(); }

void Journal::publish(const std::function<void()>& write) {
  agreement_.attempt_on_root([&] {
    require_ownership();
    write();
  });
}

void Journal::log(const std::string& message) {
  publish([&] { request_.folder.log(message); });
}

void Journal::rewind_curve(std::int64_t step, std::int64_t first_validation) {
  publish([&] {
    std::vector<CurvePoint> points = request_.folder.curve();
    std::erase_if(points, [&](const CurvePoint& point) {
      return point.step > step || (point.step >= first_validation && point.split == "valid");
    });
    request_.folder.write_curve(points);
  });
}

void Journal::add_to_curve(const CurvePoint& point) {
  agreement_.attempt_on_root([&] {
    unwritten_.push_back(point);
    if (request_.hooks.on_curve_point) {
      request_.hooks.on_curve_point(point);
    }
  });
}

void Journal::flush(const RunState& state, bool now) {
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
