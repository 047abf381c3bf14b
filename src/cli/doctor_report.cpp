#include "cli/doctor_report.hpp"

#include <array>

#include "base/text.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {
namespace {

constexpr std::array checkup_parts{std::pair("engines", &Checkup::engines),
                                   std::pair("launchers", &Checkup::launchers),
                                   std::pair("schedulers", &Checkup::schedulers)};

}  // namespace

std::string checkup_text(const Checkup& checkup) {
  std::string lines;
  for (const auto& [title, part] : checkup_parts) {
    lines += text("{}:\n", title);
    for (const Diagnosis& each : checkup.*part)
      lines += text("  {:<15} {:<4} {}\n", each.name, each.works ? "yes" : "no", each.detail);
  }
  return lines;
}

std::string checkup_json(const Checkup& checkup) {
  Dict whole;
  for (const auto& [title, part] : checkup_parts) {
    Dict entries;
    for (const Diagnosis& each : checkup.*part)
      entries.add(each.name, Dict{{std::string("works"), std::string("detail")}, {each.works, each.detail}});
    whole.add(std::string(title), std::move(entries));
  }
  return json_text(std::move(whole));
}

}  // namespace fanfold::detail
