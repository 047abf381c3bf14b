#include "journal/mismatch.hpp"

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t most_shown = 100;

struct Change {
  std::string description;
  bool forceable = false;
  bool advisory = false;
};

/// " from 'a' to 'b'". Of long values it shows the part where they begin to differ.
std::string from_to(std::string_view before, std::string_view after) {
  constexpr std::size_t lead = 30;
  const auto common = static_cast<std::size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
  std::size_t start = common + lead > most_shown ? common - lead : 0;
  while (start > 0 && (static_cast<unsigned char>(before[start]) & 0xC0U) == 0x80U) --start;
  const auto shown = [start](std::string_view value) {
    return excerpt(text("{}{}", start > 0 ? "..." : "", value.substr(start)), most_shown);
  };
  return text(" from {} to {}", shown(before), shown(after));
}

Change changed(const Ingredient& before, const Ingredient& after) {
  const std::string values = before.readable && after.readable ? from_to(before.value, after.value) : "";
  return {text("{} changed{}", after.name, values), before.forceable && after.forceable, after.advisory};
}

Change one_sided(const Ingredient& ingredient, std::string_view what) {
  const std::string value = ingredient.readable ? text(" ({})", excerpt(ingredient.value, most_shown)) : "";
  return {text("{}{} {}", ingredient.name, value, what), ingredient.forceable};
}

std::vector<Change> changes_between(const RunRecord& stored, const RunIdentity& given) {
  std::map<std::string_view, const Ingredient*> unmatched;
  for (const Ingredient& ingredient : stored.ingredients) unmatched.emplace(ingredient.name, &ingredient);

  std::vector<Change> changes;
  for (const Ingredient& ingredient : given.ingredients) {
    const auto before = unmatched.extract(ingredient.name);
    if (before.empty()) {
      if (!ingredient.advisory) changes.push_back(one_sided(ingredient, "is new"));
    } else if (before.mapped()->value != ingredient.value) {
      changes.push_back(changed(*before.mapped(), ingredient));
    }
  }
  for (const auto& [name, ingredient] : unmatched) changes.push_back(one_sided(*ingredient, "is gone"));
  if (given.seed && *given.seed != stored.seed) {
    changes.push_back({text("the seed changed from {} to {}", stored.seed, *given.seed), false});
  }
  return changes;
}

std::string_view what_force_does(std::size_t forceable, std::size_t all) {
  if (forceable == all) return "To keep the finished results all the same, use force (--force, force=True)";
  if (forceable == 0) return "Force (--force, force=True) does not accept this";
  return "Force (--force, force=True) accepts only the changes to code and files";
}

}  // namespace

bool check_same_run(const std::string& folder, const RunRecord& stored, const RunIdentity& given,
                    std::vector<std::string>& warnings) {
  std::vector<Change> changes = changes_between(stored, given);
  if (changes.empty()) return false;
  for (const Change& change : changes) {
    if (change.advisory)
      warnings.push_back(text("{} since the run in {} last ran", change.description, folder));
  }
  std::erase_if(changes, [](const Change& change) { return change.advisory; });
  if (changes.empty()) return true;
  const auto forceable = static_cast<std::size_t>(std::ranges::count_if(changes, &Change::forceable));
  if (given.force && forceable == changes.size()) return true;

  std::string list;
  for (const Change& change : changes) {
    const bool stands_out = forceable > 0 && !change.forceable;
    list +=
        text("{}{}{}", list.empty() ? "" : "; ", change.description, stands_out ? " (cannot be forced)" : "");
  }
  throw RunMismatch(text("the run folder {} holds another run: {}. Undo that, or choose another folder. {}",
                         folder, list, what_force_does(forceable, changes.size())));
}

}  // namespace fanfold::detail
