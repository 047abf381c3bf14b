#include "fold/shape.hpp"

#include <algorithm>
#include <limits>
#include <optional>

#include "base/text.hpp"
#include "fold/keys.hpp"
#include "value/describe.hpp"
#include "value/encoding.hpp"

namespace fanfold::detail {
namespace {

struct Shape {
  ShapeTag tag = ShapeTag::number;
  std::vector<std::size_t> extents;
  std::size_t leaf = 0;
  /// Of its first leaf in the result.
  std::uint32_t position = std::numeric_limits<std::uint32_t>::max();
  Value key;
  /// In the result's order.
  std::vector<Shape> entries;
};

Shape read_shape(PacketReader& in, std::span<const Leaf> leaves, std::size_t& next_leaf) {
  Shape shape;
  shape.tag = in.get<ShapeTag>();
  if (shape.tag == ShapeTag::dict) {
    for (std::uint64_t left = in.size(); left > 0; --left) {
      Value key = decode(in);
      shape.entries.push_back(read_shape(in, leaves, next_leaf));
      shape.entries.back().key = std::move(key);
      shape.position = std::min(shape.position, shape.entries.back().position);
    }
    std::stable_sort(shape.entries.begin(), shape.entries.end(),
                     [](const Shape& a, const Shape& b) { return a.position < b.position; });
    return shape;
  }
  if (shape.tag == ShapeTag::array) {
    for (std::uint64_t left = in.size(); left > 0; --left) shape.extents.push_back(in.size());
  }
  shape.leaf = next_leaf++;
  shape.position = leaves[shape.leaf].position;
  return shape;
}

Shape read_shape(StateView state) {
  PacketReader in(Packet{Blob::copy(state.shape()), {}});
  std::size_t next_leaf = 0;
  return read_shape(in, state.leaves(), next_leaf);
}

bool read_alike(PacketReader& a, PacketReader& b) {
  const auto tag = a.get<ShapeTag>();
  if (tag != b.get<ShapeTag>()) return false;
  if (tag == ShapeTag::number) return true;
  const std::uint64_t count = a.size();
  if (count != b.size()) return false;
  for (std::uint64_t left = count; left > 0; --left) {
    const bool alike = tag == ShapeTag::array
                           ? a.size() == b.size()
                           : key_identity(decode(a)) == key_identity(decode(b)) && read_alike(a, b);
    if (!alike) return false;
  }
  return true;
}

template <class T>
Value leaf_value(const Shape& shape, const Blob& data) {
  if (shape.tag == ShapeTag::array) return Array{dtype_of<T>(), shape.extents, data};
  T number{};
  data.read(0, std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

Value build(const Shape& shape, const std::vector<LeafNumbers>& leaves) {
  if (shape.tag == ShapeTag::dict) {
    Dict dict;
    for (const Shape& entry : shape.entries) dict.add(entry.key, build(entry, leaves));
    return dict;
  }
  const auto& [kind, data] = leaves[shape.leaf];
  if (kind == NumberKind::integer) return leaf_value<std::int64_t>(shape, data);
  return kind == NumberKind::real ? leaf_value<double>(shape, data)
                                  : leaf_value<std::complex<double>>(shape, data);
}

std::string describe(const Shape& shape) {
  if (shape.tag == ShapeTag::number) return "a number";
  if (shape.tag == ShapeTag::array) return "an array of shape " + describe_extents(shape.extents);
  std::string entries;
  for (const Shape& entry : shape.entries) {
    if (entries.size() > 1000) return "{" + entries + ", ...}";
    entries += text("{}{}: {}", entries.empty() ? "" : ", ", describe_key(entry.key), describe(entry));
  }
  return "{" + entries + "}";
}

std::optional<std::string> path_to(const Shape& shape, std::size_t leaf, std::size_t element) {
  for (const Shape& entry : shape.entries) {
    if (const auto path = path_to(entry, leaf, element))
      return text("[{}]{}", describe_key(entry.key), *path);
  }
  if (shape.tag == ShapeTag::dict || shape.leaf != leaf) return std::nullopt;
  std::vector<std::size_t> subscripts(shape.extents.size());
  for (std::size_t axis = subscripts.size(); axis-- > 0; element /= shape.extents[axis]) {
    subscripts[axis] = element % shape.extents[axis];
  }
  return subscripts.empty() ? "" : text("[{}]", describe_numbers(subscripts));
}

}  // namespace

Value unflatten(StateView state, const std::vector<LeafNumbers>& leaves) {
  return build(read_shape(state), leaves);
}

bool have_equal_shapes(StateView a, StateView b) {
  if (chars_of(a.shape()) == chars_of(b.shape())) return true;
  PacketReader first(Packet{Blob::copy(a.shape()), {}});
  PacketReader second(Packet{Blob::copy(b.shape()), {}});
  return read_alike(first, second);
}

std::string describe_shape(StateView state) { return describe(read_shape(state)); }

std::string describe_element(StateView state, std::size_t element) {
  std::size_t leaf = 0;
  while (element >= state.leaves()[leaf].elements) element -= state.leaves()[leaf++].elements;
  return "value" + path_to(read_shape(state), leaf, element).value_or("");
}

}  // namespace fanfold::detail
