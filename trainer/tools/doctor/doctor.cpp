#include "trainer/tools/doctor/doctor.h"

#include "support/text.h"
#include "support/yaml.h"
#include "trainer/device/choice.h"

namespace posweep {

bool DoctorContext::has_gpu() const { return device != "cpu" && why_no_gpu().empty(); }

bool DoctorContext::has_bf16() const {
  return !has_gpu() || card_of(resources.local_rank).has_bf16();
}

Config DoctorContext::settings(const std::string& yaml) const {
  return Config::map({{"device", Config::text(device)}, {"encoding", Config::text("rope")}})
      .merged_with(parse_yaml(yaml, "doctor"));
}

RunSpec DoctorContext::spec(const std::string& yaml) const { return read_run_spec(settings(yaml)); }

void DoctorContext::attempt(const std::string& subject,
                            const std::function<Finding()>& check) const {
  Finding finding;
  try {
    finding = check();
  } catch (const CommunicationError&) {
    throw;
  } catch (const InputError& error) {  // whole, for the traceback of an encoding in Python
    finding = {.passed = false, .detail = error.what()};
  } catch (const std::exception& error) {
    finding = {.passed = false, .detail = split(error.what(), '\n').front()};
  }
  finding.subject = subject;
  report(finding);
}

}  // namespace posweep
