#include "run/input_record.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class RecordedInput : public testing::Test {
 protected:
  RecordedInput() {
    std::iota(items.begin(), items.end(), 0);
    InputRecord first("runs/a", {});
    first.add(items);
    marks = first.take_new_marks();
  }

  std::vector<std::uint64_t> items = std::vector<std::uint64_t>(20'000);
  std::vector<InputMark> marks;
};

TEST_F(RecordedInput, IsVerifiedByItsLastItemAndMayGrow) {
  EXPECT_LT(marks.size(), items.size() / 10);
  InputRecord record("runs/a", marks);
  record.add(std::span(items).first(items.size() - 1));
  EXPECT_FALSE(record.is_verified());
  record.add(std::span(items).last(1));
  EXPECT_TRUE(record.is_verified());
  EXPECT_TRUE(record.take_new_marks().empty());
  record.add(std::span(items).first(1));
  EXPECT_EQ(record.take_new_marks().at(0).count, items.size() + 1);
}

TEST_F(RecordedInput, NamesWhatChanged) {
  const auto draw = [this] { InputRecord("runs/a", marks).add(items); };
  ++items.back();
  EXPECT_THAT(draw, ThrowsMessage<RunMismatch>(HasSubstr("to 19999 has changed")));
  std::swap(items[5], items[6]);
  EXPECT_THAT(draw, ThrowsMessage<RunMismatch>(HasSubstr("item 5 has changed")));
  EXPECT_THROW(InputRecord("runs/a", marks).check_total(items.size() - 1), RunMismatch);
}

}  // namespace
}  // namespace fanfold::detail
