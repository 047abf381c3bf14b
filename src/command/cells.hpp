#pragma once

#include <vector>

#include "table/writers.hpp"

namespace fanfold::detail {

/// A folded number or array, element by element.
class Cells {
 public:
  explicit Cells(const Value& value) {
    if (const auto* array = value.get_if<Array>()) {
      shape_ = array->shape;
      if (array->dtype == DType::float64) floats_ = array->to_vector<double>();
      if (array->dtype != DType::float64) integers_ = array->to_vector<std::int64_t>();
    } else if (const auto* integer = value.get_if<std::int64_t>()) {
      integers_ = {*integer};
    } else {
      floats_ = {value.get<double>()};
    }
  }

  std::size_t size() const { return floats_.size() + integers_.size(); }
  const std::vector<std::size_t>& shape() const { return shape_; }
  double at(std::size_t cell) const {
    return floats_.empty() ? static_cast<double>(integers_[cell]) : floats_[cell];
  }
  Value value_at(std::size_t cell) const {
    return floats_.empty() ? Value(integers_[cell]) : Value(floats_[cell]);
  }

  /// A list was printed as a row if the header names each element, and is shown as a column otherwise.
  std::size_t width(std::size_t names) const {
    if (shape_.size() == 2) return shape_[1];
    return names == size() ? names : 1;
  }

  void add_to(Sheet& sheet, std::size_t cell) const {
    if (floats_.empty()) return sheet.add_integer(integers_[cell]);
    sheet.add_float(floats_[cell]);
  }

 private:
  std::vector<std::size_t> shape_;
  std::vector<double> floats_;
  std::vector<std::int64_t> integers_;
};

}  // namespace fanfold::detail
