#include "items.hpp"

#include "value/encoding.hpp"
#include "values.hpp"

namespace fanfold::python {
namespace {

Value value_of_item(nb::handle item) {
  try {
    return to_value(item);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return to_value(package_name("_pickling", "Unsendable")(exception_in(error)));
  }
}

// Whether a container is pickled depends on who else refers to it, so its encoding is no fit identity.
std::uint64_t digest_of(nb::handle item) {
  return nb::cast<std::uint64_t>(nb::module_::import_("fanfold._fingerprint").attr("item_digest")(item));
}

}  // namespace

void add_item(detail::ItemBlock& block, nb::handle item) {
  if (block.wants_digests() && !to_scalar(item)) return block.add(value_of_item(item), digest_of(item));
  block.add(value_of_item(item));
}

bool draw_items(detail::ItemBlock& block, nb::handle iterator, bool eager) {
  do {
    const nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
    if (!item.is_valid()) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      return false;
    }
    add_item(block, item);
  } while (eager && !block.full());
  return true;
}

void store_results(const detail::Results& results, nb::list& values, Index first, nb::list& failures) {
  detail::PacketReader in(results.values);
  for (Index index = results.range.lo; index < results.range.hi; ++index) {
    try {
      nb::object result = from_value(detail::decode(in), Files::copy);
      PyList_SetItem(values.ptr(), static_cast<Py_ssize_t>(index - first), result.release().ptr());
    } catch (nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      failures.append(package_name("_outcomes", "unreadable_result")(index, exception_in(error)));
    }
  }
}

nb::tuple failure_fields(const Failure& failure, const Value& detail) {
  return nb::make_tuple(failure.index, lenient_str(name_of(failure.kind)), lenient_str(failure.message),
                        lenient_str(failure.traceback), from_value(detail, Files::copy));
}

}  // namespace fanfold::python
