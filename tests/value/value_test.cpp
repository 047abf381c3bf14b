#include <gtest/gtest.h>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "fanfold/codec.hpp"
#include "repeated.hpp"
#include "value/support.hpp"

namespace fanfold::detail {
namespace {

Blob blob_of(std::string_view content) { return Blob::copy(bytes_of(content)); }

std::vector<std::pair<Value, std::string>> stored_forms() {
  Dict dict;
  dict.add(std::string("k"), true);
  return {{{}, "00"},
          {true, "0101"},
          {-2, "02feffffffffffffff"},
          {-0.0, "030000000000000080"},
          {std::complex<double>(1, 2), "04000000000000f03f0000000000000040"},
          {std::string("a\0b", 3), "0503610062"},
          {blob_of("ab"), "06026162"},
          {Array::of<std::int16_t>(std::vector<std::int16_t>{1, -1}, {2, 1}), "0702020201040100ffff"},
          {List{{Value(), false}}, "0802000100"},
          {List{{}, true}, "0900"},
          {dict, "0a0105016b0101"},
          {Opaque{{blob_of("a"), Blob()}}, "0b02016100"}};
}

TEST(Encoding, EachKindHasItsStoredFormAndComesBack) {
  for (const auto& [value, form] : stored_forms()) {
    EXPECT_EQ(bits(value), form);
    EXPECT_EQ(bits(decode(encode(value))), form);
  }
}

TEST(Encoding, RefusesInputThatIsCutShort) {
  for (const auto& [value, form] : stored_forms()) {
    const Blob body = encode(value).body;
    for (std::size_t size = 0; size < body.size(); ++size)
      EXPECT_THROW(decode(Packet{body.slice(0, size), {}}), Error) << form << " cut at " << size;
  }
  EXPECT_THROW(decode(Packet{encode(blob_of(patterned_text(smallest_attachment))).body, {}}), Error);
}

TEST(Encoding, RefusesUnknownTagsFalseSizesAndEndlessNesting) {
  EXPECT_THROW(decode(Packet{blob_of("\x7f"), {}}), Error);
  EXPECT_THROW(decode(Packet{blob_of("\x08\xff\xff\xff\xff\xff\xff\xff\x7f"), {}}), Error);
  EXPECT_THROW(encode(Array{DType::float64, {2}, blob_of("12345678")}), InvalidInput);
  std::string lists;
  for (int depth = 0; depth < 100'000; ++depth) lists += "\x08\x01";
  EXPECT_THROW(decode(Packet{blob_of(lists), {}}), InvalidInput);
}

TEST(Encoding, CopiesWhatALenderMayChange) {
  std::string lent = patterned_text(smallest_attachment);
  const Packet packet = encode(Blob::borrow(bytes_of(lent)));
  lent[0] = '!';
  EXPECT_EQ(chars_of(decode(packet).get<Blob>().view())[0], 'a');
}

TEST(CanonicalHash, DependsOnContentAndNotOnWhereItLives) {
  std::string content = patterned_text(3U << 20U);
  Fd file = temporary_file();
  write_all(file.get(), bytes_of(content), "write a test's file");
  const std::uint64_t digest = canonical_hash(blob_of(content));
  EXPECT_EQ(canonical_hash(Blob::file(file.release(), content.size())), digest);
  EXPECT_EQ(canonical_hash(Blob::borrow(bytes_of(content))), digest);
  content.back() = '!';
  EXPECT_NE(canonical_hash(blob_of(content)), digest);
  EXPECT_NE(canonical_hash(1), canonical_hash(1.0));
}

TEST(Hash, IsXxh3) { EXPECT_EQ(hash_bytes({}), 0x2d06800538d394c2U); }

TEST(Packet, SizesOfEveryWidthComeBack) {
  PacketWriter out;
  for (unsigned shift = 0; shift < 64; ++shift) out.put_size(~std::uint64_t{0} >> shift);
  PacketReader in(out.finish());
  for (unsigned shift = 0; shift < 64; ++shift) EXPECT_EQ(in.size(), ~std::uint64_t{0} >> shift);
  EXPECT_EQ(in.bytes_left(), 0U);
}

TEST(Blob, ReleasingSharedBytesLeavesTheOtherOwnerAlone) {
  const Blob whole = blob_of("abcdef");
  Bytes part = whole.slice(2, 3).release();
  part.data()[0] = std::byte{'!'};
  EXPECT_EQ(chars_of(part.view()), "!de");
  EXPECT_EQ(chars_of(whole.view()), "abcdef");
}

template <class T>
void expect_round_trip(const T& object) {
  EXPECT_TRUE(from_value<T>(decode(encode(to_value(object)))) == object);
}

TEST(Codec, StandardTypesComeBack) {
  expect_round_trip(std::tuple(~std::uint64_t{0}, std::int8_t{-3}, 0.1F, std::complex<float>(1, 2)));
  expect_round_trip(std::pair(std::vector{true, false}, std::array{1, 2, 3}));
  expect_round_trip(std::map<std::string, std::vector<std::string>>{{"a", {"b", ""}}, {"", {}}});
  expect_round_trip(std::vector<double>{});
}

TEST(Codec, RefusesAValueOfAnotherType) {
  EXPECT_THROW(from_value<double>(std::string("1")), InvalidInput);
  EXPECT_THROW((from_value<std::array<int, 2>>(to_value(std::array{1, 2, 3}))), InvalidInput);
}

TEST(Encoding, TakesTwoHundredLevelsAndDimensionsAndNoMore) {
  const auto nested = [](std::size_t depth) {
    return Packet{blob_of(repeated("\x08\x01", depth) + '\0'), {}};
  };
  EXPECT_EQ(encode(decode(nested(200))).size(), 401U);
  EXPECT_THROW(decode(nested(201)), InvalidInput);
  const auto ones = [](std::size_t rank) {
    return Array{DType::uint8, std::vector<std::size_t>(rank, 1), blob_of("a")};
  };
  EXPECT_EQ(decode(encode(ones(200))).get<Array>().shape.size(), 200U);
  EXPECT_THROW(encode(ones(201)), InvalidInput);
  EXPECT_THROW(decode(Packet{blob_of("\x07\x05\xc9\x01" + repeated("\x01", 202) + "a"), {}}), InvalidInput);
}

TEST(Encoding, NestedListsCannotClaimTheSameBytes) {
  PacketReader in({blob_of(repeated("\x08\x64", 50) + std::string(100, '\0')), {}});
  EXPECT_THROW(decode(in), Error);
  EXPECT_EQ(in.bytes_left(), 196U) << "the second list is refused before room is made for it";
}

TEST(Encoding, AnyByteButZeroIsTrue) { EXPECT_EQ(PacketReader({blob_of("\x07"), {}}).get<bool>(), true); }

}  // namespace
}  // namespace fanfold::detail
