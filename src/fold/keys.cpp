#include "fold/keys.hpp"

#include <cmath>

#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

Value narrowest(double real) {
  if (real == std::trunc(real) && real >= -0x1p63 && real < 0x1p63) return static_cast<std::int64_t>(real);
  return real;
}

Value narrowest(std::complex<double> number) {
  if (number.imag() == 0) return narrowest(number.real());
  return std::complex(number.real() == 0 ? 0.0 : number.real(), number.imag());  // -0.0 equals 0.0
}

void put_identity(PacketWriter& out, const Value& key) {
  if (const auto* flag = key.get_if<bool>()) return encode(out, std::int64_t{*flag});
  if (const auto* real = key.get_if<double>()) return encode(out, narrowest(*real));
  if (const auto* number = key.get_if<std::complex<double>>()) return encode(out, narrowest(*number));
  if (const auto* opaque = key.get_if<Opaque>(); opaque != nullptr && !opaque->parts.empty())
    return out.put_raw(opaque->parts.back().view());
  const auto* list = key.get_if<List>();
  if (list == nullptr) return encode(out, key);
  encode_list_head(out, *list);
  for (const Value& item : list->items) put_identity(out, item);
}

}  // namespace

std::string key_identity(const Value& key) {
  PacketWriter out;
  put_identity(out, key);
  std::string identity(chars_of(out.body()));
  for (const Blob& attachment : out.attachments()) identity += chars_of(attachment.view());
  return identity;
}

}  // namespace fanfold::detail
