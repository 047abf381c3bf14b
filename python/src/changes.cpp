// Tells whether Python objects have changed, fast enough for every `submit`. See `_code/changes.py`.
#include <unistd.h>

#include <cstdint>

#include "bindings.hpp"

namespace fanfold::python {
namespace {

/// The first field of a record. The others are the subject, a key, and what was found before.
enum class Probe : std::uint8_t { members, entry, result, environment };

/// Calls `visit` with each object that `subject` holds directly, for as long as it returns true.
template <class Visit>
bool visit_members(PyObject* subject, Visit visit) {
  if (PyType_Check(subject)) subject = reinterpret_cast<PyTypeObject*>(subject)->tp_dict;
  if (PyDict_Check(subject)) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(subject, &position, &key, &value) != 0;) {
      if (!visit(key) || !visit(value)) return false;
    }
    return true;
  }
  if (PyList_Check(subject)) {
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(subject); ++index) {
      if (!visit(PyList_GET_ITEM(subject, index))) return false;
    }
    return true;
  }
  const auto visit_if_set = [&](PyObject* member) { return visit(member != nullptr ? member : Py_Ellipsis); };
  if (PyCell_Check(subject)) return visit_if_set(PyCell_GET(subject));
  if (PyFunction_Check(subject)) {
    return visit(PyFunction_GET_CODE(subject)) && visit_if_set(PyFunction_GET_DEFAULTS(subject)) &&
           visit_if_set(PyFunction_GET_KW_DEFAULTS(subject));
  }
  for (const nb::handle member : nb::handle(subject)) {
    if (!visit(member.ptr())) return false;
  }
  return true;
}

nb::list members_of(nb::handle subject) {
  nb::list members;
  visit_members(subject.ptr(), [&](PyObject* member) {
    members.append(nb::handle(member));
    return true;
  });
  return members;
}

bool has_members(PyObject* subject, PyObject* members) {
  Py_ssize_t count = 0;
  const Py_ssize_t size = PyList_GET_SIZE(members);
  const auto is_next = [&](PyObject* member) {
    if (count == size) return false;
    return PyList_GET_ITEM(members, count++) == member;
  };
  return visit_members(subject, is_next) && count == size;
}

/// `setenv` never changes a string in place, so the pointers stand for the content.
std::string_view environment_pointers() {
  std::size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) ++count;
  return {reinterpret_cast<const char*>(environ), count * sizeof(char*)};
}

bool still_holds(PyObject* record) {
  PyObject* subject = PyTuple_GET_ITEM(record, 1);
  PyObject* key = PyTuple_GET_ITEM(record, 2);
  PyObject* before = PyTuple_GET_ITEM(record, 3);
  switch (static_cast<Probe>(PyLong_AsLong(PyTuple_GET_ITEM(record, 0)))) {
    case Probe::members:
      return has_members(subject, before);
    case Probe::entry: {
      PyObject* found = PyDict_GetItem(subject, key);
      return (found != nullptr ? found : Py_Ellipsis) == before;
    }
    case Probe::result: {
      const nb::object now = checked(PyObject_CallObject(subject, key));
      return now.ptr() == before || now.equal(nb::handle(before));
    }
    case Probe::environment:
      return environment_pointers() ==
             std::string_view(PyBytes_AS_STRING(before), static_cast<std::size_t>(PyBytes_GET_SIZE(before)));
  }
  return false;
}

bool is_unchanged(const nb::list& records) {
  for (const nb::handle record : records) {
    if (!still_holds(record.ptr())) return false;
  }
  return true;
}

}  // namespace

void bind_changes(nb::module_& module) {
  module.def("members_of", members_of);
  module.def("is_unchanged", is_unchanged);
  module.def("environment_pointers", [] {
    const std::string_view pointers = environment_pointers();
    return nb::bytes(pointers.data(), pointers.size());
  });
}

}  // namespace fanfold::python
