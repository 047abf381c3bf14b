// The usual helper for visiting a `std::variant` with lambdas.
#pragma once

namespace fanfold::detail {

/// Joins lambdas into one visitor for `std::visit`.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace fanfold::detail
