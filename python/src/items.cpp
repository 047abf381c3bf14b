#include "items.hpp"

#include "value/encoding.hpp"
#include "values.hpp"

namespace fanfold::python {
namespace {

Value value_of_item(nb::handle item, nb::handle dumps) {
  try {
    return to_value(item, dumps);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return to_value(package_name("_pickling", "Unsendable")(exception_in(error)));
  }
}

}  // namespace

void add_item(detail::ItemBlock& block, nb::handle item, const ItemPacking& packing) {
  if (!block.wants_digests() || to_scalar(item)) return block.add(value_of_item(item, packing.dumps));
  // How a container is encoded depends on what else refers to it, so a hash of the encoding would not be
  // stable.
  const nb::object identified = packing.identify(item);
  const nb::object sent = identified[1];
  block.add(value_of_item(sent, packing.dumps), nb::cast<std::uint64_t>(identified[0]));
}

bool draw_items(detail::ItemBlock& block, nb::handle iterator, bool eager, const ItemPacking& packing) {
  do {
    const nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
    if (!item.is_valid()) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      return false;
    }
    const Index key = packing.number_key.is_valid() ? nb::cast<Index>(packing.number_key(item)) : 0;
    add_item(block, item, packing);
    if (packing.number_key.is_valid()) block.add_key(key, [&] { return string_of(packing.name_key()); });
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
      if (error.matches(PyExc_KeyboardInterrupt)) throw;
      failures.append(package_name("_outcomes", "unreadable_result")(index, exception_in(error)));
    }
  }
}

nb::tuple failure_fields(const Failure& failure, const Value& detail) {
  return nb::make_tuple(failure.index, lenient_str(name_of(failure.kind)), lenient_str(failure.message),
                        lenient_str(failure.traceback), from_value(detail, Files::copy));
}

}  // namespace fanfold::python
