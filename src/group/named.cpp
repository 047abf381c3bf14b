#include "group/named.hpp"

#include "base/text.hpp"

namespace fanfold::detail {

std::string shelf_name(std::uint64_t scope, std::string_view kind, std::string_view name) {
  return text("{}/{}/{}", scope, kind, name);
}

Named::Named(std::shared_ptr<Roster> roster, std::string_view kind, const std::string& name)
    : roster_(std::move(roster)),
      title_(text("the {} {}", kind, excerpt(name))),
      shelf_(roster_->mesh().open_shelf(shelf_name(roster_->scope(), kind, name))) {}

void Named::remove() {
  roster_->check_usable(title_);
  shelf_->remove();
}

void Named::throw_unusable() const {
  roster_->check_usable(title_);
  throw Error(text("{} has been removed; open it again for a new one", title_));
}

std::int64_t CounterCore::add(std::int64_t amount) {
  check_usable();
  const std::optional<std::int64_t> total = shelf_->add(amount);
  check_usable();
  if (!total) throw InvalidInput(text("adding {} to {} would overflow 64 bits", amount, title_));
  return *total;
}

void CounterCore::set(std::int64_t total) {
  check_usable();
  shelf_->set(total);
  check_usable();
}

std::int64_t CounterCore::read() {
  check_usable();
  const std::int64_t total = shelf_->total();
  check_usable();
  return total;
}

}  // namespace fanfold::detail
