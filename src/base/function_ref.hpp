// A non-owning reference to a callable, like C++26's `std::function_ref`.
#pragma once

#include <type_traits>
#include <utility>

namespace fanfold::detail {

template <class Signature>
class FunctionRef;

/// For parameters only: it does not allocate, and must not outlive the callable.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
  requires std::is_invocable_r_v<Result, const Callable&, Arguments...> FunctionRef(
      const Callable& callable)  // NOLINT(*-explicit-*): converts like std::function
      : callable_(&callable), call_([](const void* erased, Arguments&&... arguments) -> Result {
          return (*static_cast<const Callable*>(erased))(std::forward<Arguments>(arguments)...);
        }) {}

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is the caller's choice
  Result operator()(Arguments... arguments) const {
    return call_(callable_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments&&...);
};

}  // namespace fanfold::detail
