// The members of `Value` and `Dict` that are not inline.
#include "fanfold/value.hpp"

#include <array>

#include "base/text.hpp"

namespace fanfold {

void Dict::add(Value key, Value value) {
  keys.push_back(std::move(key));
  values.push_back(std::move(value));
}

const Value& Dict::at(std::string_view key) const {
  for (std::size_t entry = 0; entry < keys.size(); ++entry) {
    const auto* name = keys[entry].get_if<std::string>();
    if (name != nullptr && *name == key) return values.at(entry);
  }
  throw InvalidInput(fmt::format("the dict has no key {}", detail::excerpt(key)));
}

std::string_view Value::kind_name() const {
  static constexpr std::array<std::string_view, std::variant_size_v<Variant>> names = {
      "None",  "a boolean", "an integer", "a real number", "a complex number", "text",
      "bytes", "an array",  "a list",     "a dict",        "an object"};
  return names.at(variant_.index());
}

void Value::throw_not(const Value& expected) const {
  throw InvalidInput(fmt::format("expected {}, but got {}", expected.kind_name(), kind_name()));
}

}  // namespace fanfold
