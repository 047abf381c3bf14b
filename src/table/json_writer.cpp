// Writes a `Value` as JSON. writers.hpp explains why this does not use nlohmann::json.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "table/charset.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {
namespace {

bool is_container(const Value& value) {
  return value.get_if<List>() != nullptr || value.get_if<Dict>() != nullptr ||
         value.get_if<Array>() != nullptr;
}

std::string json_float(double number) {
  return std::isfinite(number) ? float_text(number) : '"' + float_text(number) + '"';
}

class JsonWriter {
 public:
  void write(const Value& value) {
    std::visit([this](const auto& content) { this->put(content); }, value.variant());
  }
  std::string take() { return std::move(out_); }

 private:
  void put(std::monostate /*none*/) { out_ += "null"; }
  void put(bool flag) { out_ += flag ? "true" : "false"; }
  template <std::integral T>
  void put(T number) {
    out_ += std::to_string(number);
  }
  void put(double number) { out_ += json_float(number); }
  template <class T>
  void put(std::complex<T> number) {
    out_ +=
        fmt::format(R"({{"real": {}, "imag": {}}})", json_float(number.real()), json_float(number.imag()));
  }
  void put(const std::string& content) { put_string(content); }
  void put(const Blob& blob) { put_string(chars_of(blob.view())); }
  [[noreturn]] static void put(const Opaque& /*opaque*/) {
    throw InvalidInput("a pickled object cannot be written as JSON; return numbers, arrays, lists or dicts");
  }

  void put(const List& list) {
    const bool on_lines = std::any_of(list.items.begin(), list.items.end(), is_container);
    put_members("[]", list.items.size(), on_lines, [&](std::size_t index) { write(list.items[index]); });
  }

  void put(const Dict& dict) {
    put_members("{}", dict.keys.size(), true, [&](std::size_t index) {
      put_key(dict.keys[index]);
      out_ += ": ";
      write(dict.values[index]);
    });
  }

  void put(const Array& array) {
    std::size_t offset = 0;
    put_axis(array, 0, offset);
  }

  void put_axis(const Array& array, std::size_t axis, std::size_t& offset) {
    if (axis + 1 < array.shape.size()) {
      return put_members("[]", array.shape[axis], true,
                         [&](std::size_t) { put_axis(array, axis + 1, offset); });
    }
    const bool is_scalar = array.shape.empty();
    const std::size_t size = (is_scalar ? 1 : array.shape[axis]) * size_of(array.dtype);
    const Array row{array.dtype, {}, Blob::borrow(array.data.view().subspan(offset, size))};
    offset += size;
    if (!is_scalar) out_ += '[';
    std::string_view separator;
    row.for_each([&](auto element) {
      out_ += std::exchange(separator, ", ");
      this->put(element);
    });
    if (!is_scalar) out_ += ']';
  }

  void put_key(const Value& key) {
    JsonWriter inner;
    inner.write(key);
    if (!inner.out_.starts_with('"')) return put_string(inner.out_);
    out_ += inner.out_;
  }

  template <class PutMember>
  void put_members(std::string_view brackets, std::size_t count, bool on_lines, PutMember put_member) {
    out_ += brackets[0];
    ++depth_;
    for (std::size_t index = 0; index < count; ++index) {
      if (index > 0) out_ += on_lines ? "," : ", ";
      if (on_lines) start_line();
      put_member(index);
    }
    --depth_;
    if (on_lines && count > 0) start_line();
    out_ += brackets[1];
  }

  void start_line() { out_.append("\n").append(2 * depth_, ' '); }

  void put_string(std::string_view content) {
    constexpr std::string_view special = "\"\\\n\r\t";
    constexpr std::string_view letters = "\"\\nrt";
    out_ += '"';
    while (!content.empty()) {
      const std::size_t length = utf8_length(content);
      const auto code = static_cast<unsigned char>(content[0]);
      if (const std::size_t known = special.find(content[0]); known != std::string_view::npos) {
        out_.append("\\").append(1, letters[known]);
      } else if (code < 0x20 || code == 0x7F) {
        out_ += fmt::format("\\u{:04x}", code);
      } else {
        out_ += length == 0 ? replacement_character : content.substr(0, length);
      }
      content.remove_prefix(std::max<std::size_t>(length, 1));
    }
    out_ += '"';
  }

  std::string out_;
  std::size_t depth_ = 0;
};

}  // namespace

std::string float_text(double number) {
  if (std::isnan(number)) return "nan";
  // Python's choice of notation, so that 100000.0 and 0.0001 look as its users expect.
  const double size = std::abs(number);
  const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number,
                            is_plain ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  std::string result(digits.data(), end);
  if (is_plain && result.find('.') == std::string::npos) result += ".0";
  return result;
}

std::string json_text(const Value& value) {
  JsonWriter writer;
  writer.write(value);
  return writer.take() + '\n';
}

}  // namespace fanfold::detail
