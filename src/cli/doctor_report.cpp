#include "cli/doctor_report.hpp"

#include <array>

#include "base/text.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {
namespace {

constexpr std::array doctor_report_parts{std::pair("engines", &DoctorReport::engines),
                                         std::pair("launchers", &DoctorReport::launchers),
                                         std::pair("schedulers", &DoctorReport::schedulers)};

}  // namespace

std::string doctor_report_text(const DoctorReport& doctor_report) {
  std::string lines;
  for (const auto& [title, part] : doctor_report_parts) {
    lines += fmt::format("{}:\n", title);
    for (const Diagnosis& each : doctor_report.*part)
      lines += fmt::format("  {:<15} {:<4} {}\n", each.name, each.works ? "yes" : "no", each.detail);
  }
  return lines;
}

std::string doctor_report_json(const DoctorReport& doctor_report) {
  Dict whole;
  for (const auto& [title, part] : doctor_report_parts) {
    Dict entries;
    for (const Diagnosis& each : doctor_report.*part)
      entries.add(each.name, Dict{{std::string("works"), std::string("detail")}, {each.works, each.detail}});
    whole.add(std::string(title), std::move(entries));
  }
  return json_text(std::move(whole));
}

}  // namespace fanfold::detail
