#include "transport/redis/counter_log.hpp"

#include <algorithm>

#include "base/copy.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

std::string aad_of_changes(std::int64_t cell_store) { return fmt::format("change:{}", cell_store); }

}  // namespace

std::string CounterLog::encrypted(const Session& session, std::int64_t cell_store, const Change& change) {
  return session.cipher->encrypted(aad_of_changes(cell_store), std::as_bytes(std::span(&change, 1)));
}

CounterLog::CounterLog(const Session& session, std::int64_t cell_store, const Reply& stored)
    : session_(session), cell_store_(cell_store), length_(static_cast<std::uint64_t>(stored[0].integer())) {
  if (length_ > 0) {
    const std::string checkpoint = session.decrypt(aad_of_checkpoint(), stored[1].text());
    std::memcpy(&total_, checkpoint.data(), sizeof total_);
    const ByteView outcomes = bytes_of(checkpoint).subspan(sizeof total_);
    outcomes_.resize(outcomes.size() / sizeof(Outcome));
    copy_bytes(outcomes, reinterpret_cast<std::byte*>(outcomes_.data()));
  }
  const std::string aad = aad_of_changes(cell_store);
  const std::string_view changes = stored[2].text();
  for (std::size_t at = 0; at < changes.size(); at += encrypted_change_size) {
    Change change;
    session.decrypt_into(aad, changes.substr(at, encrypted_change_size),
                         std::as_writable_bytes(std::span(&change, 1)));
    apply(change);
  }
}

void CounterLog::apply(const Change& change) {
  auto outcome = std::ranges::lower_bound(outcomes_, change.member, {}, &Outcome::member);
  if (outcome == outcomes_.end() || outcome->member != change.member)
    outcome = outcomes_.insert(outcome, {.member = change.member});
  if (change.number != outcome->number + 1) session_.throw_not_authentic();
  std::int64_t next = change.amount;
  const bool overflows =
      change.kind == Change::Kind::add && __builtin_add_overflow(total_, change.amount, &next);
  if (!overflows) total_ = next;
  *outcome = {change.number, total_, overflows ? 1U : 0U, change.member};
  ++length_;
}

std::optional<std::int64_t> CounterLog::result_of(const Change& change) const {
  const auto outcome = std::ranges::find(outcomes_, change.member, &Outcome::member);
  if (outcome == outcomes_.end() || outcome->number != change.number) session_.throw_not_authentic();
  return outcome->has_overflowed != 0 ? std::nullopt : std::optional(outcome->total);
}

std::string CounterLog::aad_of_checkpoint() const {
  return fmt::format("checkpoint:{}:{}", cell_store_, length_);
}

std::string CounterLog::encrypted_checkpoint() const {
  return session_.cipher->encrypted(aad_of_checkpoint(), std::as_bytes(std::span(&total_, 1)),
                                    std::as_bytes(std::span(outcomes_)));
}

}  // namespace fanfold::detail
