#include "arrays.hpp"

#include <nanobind/ndarray.h>

#include <bit>

#include "base/packet.hpp"
#include "base/shared_memory.hpp"
#include "value/describe.hpp"

namespace fanfold::python {
namespace {

nb::handle numpy_name(const char* name) {
  return nb::object(nb::module_::import_("numpy").attr(name)).release();
}

class Buffer {
 public:
  Buffer(nb::handle object, int flags) : held_(PyObject_GetBuffer(object.ptr(), &view, flags) == 0) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    const nb::gil_scoped_acquire gil;
    if (held_) PyBuffer_Release(&view);
  }

  explicit operator bool() const { return held_; }
  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view.buf), static_cast<std::size_t>(view.len)};
  }

  Py_buffer view{};

 private:
  bool held_;
};

std::optional<DType> dtype_of(const Py_buffer& view) {
  const std::string_view format = view.format;
  const auto sized = [&view](DType narrowest) {
    return static_cast<DType>(static_cast<int>(narrowest) +
                              std::countr_zero(static_cast<std::size_t>(view.itemsize)));
  };
  if (format == "d") return DType::float64;
  if (format == "f") return DType::float32;
  if (format == "Zd") return DType::complex128;
  if (format == "Zf") return DType::complex64;
  if (format == "?") return DType::boolean;
  if (format.size() != 1) return std::nullopt;
  if (format.find_first_of("bhilq") == 0) return sized(DType::int8);
  if (format.find_first_of("BHILQ") == 0) return sized(DType::uint8);
  return std::nullopt;
}

nb::object mapped_bytes(const Blob& data) {
  auto mapping = std::make_unique<detail::Mapping>(detail::Mapping::private_copy(data));
  const nb::capsule owner(mapping.get(),
                          [](void* owned) noexcept { delete static_cast<detail::Mapping*>(owned); });
  return nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(mapping.release()->data(), {data.size()}, owner));
}

bool is_adoptable(const Blob& data) {
  return data.size() >= detail::smallest_attachment && !data.borrowed() && data.descriptor() < 0 &&
         reinterpret_cast<std::uintptr_t>(data.view().data()) % alignof(double) == 0;
}

nb::object adopted_bytes(const Blob& data) {
  auto blob = std::make_unique<Blob>(data);
  const nb::capsule owner(blob.get(), [](void* owned) noexcept { delete static_cast<Blob*>(owned); });
  return nb::cast(nb::ndarray<nb::numpy, std::uint8_t>(const_cast<std::byte*>(blob.release()->view().data()),
                                                       {data.size()}, owner));
}

std::optional<Array> borrow_as(nb::handle ndarray, int access) {
  const auto buffer = std::make_shared<Buffer>(ndarray, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | access);
  if (!*buffer) {
    PyErr_Clear();
    return std::nullopt;
  }
  const Py_buffer& view = buffer->view;
  const std::optional<DType> dtype = dtype_of(view);
  if (!dtype) return std::nullopt;
  return Array{*dtype, {view.shape, view.shape + view.ndim}, Blob::borrow(buffer->bytes(), buffer)};
}

}  // namespace

bool is_ndarray(nb::handle object) {
  static const nb::handle ndarray = numpy_name("ndarray");
  return object.type().is(ndarray);
}

std::optional<Array> borrow_array(nb::handle ndarray) { return borrow_as(ndarray, 0); }

std::optional<Array> borrow_writable_array(nb::handle ndarray) { return borrow_as(ndarray, PyBUF_WRITABLE); }

Blob borrow_bytes(nb::handle object) {
  const auto buffer = std::make_shared<Buffer>(object, PyBUF_ANY_CONTIGUOUS);
  if (!*buffer) throw nb::python_error();
  return Blob::borrow(buffer->bytes(), buffer);
}

nb::object make_array(const Array& array, Files files) {
  static const nb::handle ndarray = numpy_name("ndarray");
  static const nb::handle dtypes = [] {
    nb::list list;
    for (auto code = 0; code <= static_cast<int>(DType::complex128); ++code) {
      list.append(numpy_name("dtype")(lenient_str(detail::name_of(static_cast<DType>(code)))));
    }
    return list.release();
  }();
  const nb::handle dtype = PyList_GET_ITEM(dtypes.ptr(), static_cast<Py_ssize_t>(array.dtype));
  nb::list shape;
  for (const std::size_t extent : array.shape) shape.append(extent);
  if (files == Files::map && array.data.descriptor() >= 0)
    return ndarray(shape, dtype, mapped_bytes(array.data));
  if (files == Files::adopt && is_adoptable(array.data))
    return ndarray(shape, dtype, adopted_bytes(array.data));

  nb::object result = ndarray(shape, dtype);
  const Buffer buffer(result, PyBUF_WRITABLE);
  if (!buffer) throw nb::python_error();
  array.data.read(0, buffer.bytes());
  return result;
}

}  // namespace fanfold::python
