"""Takes pandas and xarray objects apart into labels and sorted numbers, and puts folded ones together.

fold/labels.hpp describes the form that the core folds.
"""

from __future__ import annotations

import hashlib
import importlib
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from fanfold._errors import InvalidInput
from fanfold._keys import Layout
from fanfold._values.labels import Axis, axis_of, text_of

MARK = "fanfold-labels"


def is_instance(thing: object, module: str, name: str) -> bool:
    """Test for a class of an optional library, without importing the library."""
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def is_exactly(thing: object, module: str, name: str) -> bool:
    return type(thing) is getattr(sys.modules.get(module), name, None)


def axes_of(thing: Any) -> list[Axis] | None:
    """Give the sorted axes of a Series, a DataFrame or a DataArray, and None for any other object."""
    if is_instance(thing, "pandas", "Series"):
        return [axis_of("index", thing.index)]
    if is_instance(thing, "pandas", "DataFrame"):
        return [axis_of("columns", thing.columns), axis_of("index", thing.index)]
    if is_instance(thing, "xarray", "DataArray"):
        return list(_dimensions(thing.sizes, thing.coords).values())
    return None


def units_of(thing: Any) -> str:
    units = thing.attrs.get("units")
    return "" if units is None else repr(str(units))


def _key(thing: Any, axes: Iterable[Axis], coordinates: Iterable[str], *layout: Any) -> tuple[Any, ...]:
    fields = tuple(axis[:4] for axis in axes)
    return (
        MARK,
        type(thing).__name__,
        fields,
        units_of(thing),
        tuple(coordinates),
        Layout(thing.attrs, *layout),
    )


def _unsorted(numbers: Any, axes: Iterable[Axis]) -> npt.NDArray[Any]:
    array = np.asarray(numbers)
    restored = np.empty_like(array)
    restored[np.ix_(*(axis.order for axis in axes))] = array
    return restored


def take_series_apart(series: Any) -> dict[Any, Any]:
    index = axis_of("index", series.index)
    key = _key(series, [index], [], series.index, series.name, _is_nullable(series.dtype))
    return {key: _numbers_in(series, "a Series")[index.order]}


def take_frame_apart(frame: Any) -> dict[Any, Any]:
    """Each column is an array of its own, so that integers beside floats stay exact."""
    columns, index = axis_of("columns", frame.columns), axis_of("index", frame.index)
    dtypes = frame.dtypes.tolist()
    if all(isinstance(dtype, np.dtype) and dtype == dtypes[0] and dtype.kind in "biufc" for dtype in dtypes):
        arrays = list(frame.to_numpy().T)
    else:
        arrays = [
            _numbers_in(column, f"the column {name!r} of a DataFrame") for name, column in frame.items()
        ]
    key = _key(frame, [columns, index], [], frame.index, frame.columns, list(map(_is_nullable, dtypes)))
    return {key: {at: arrays[column][index.order] for at, column in enumerate(columns.order)}}


def _is_nullable(dtype: Any) -> bool:
    return (
        type(dtype).__module__.startswith("pandas") and dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype")
    )


def _numbers_in(series: Any, what: str) -> Any:
    if series.dtype == object:
        series = series.infer_objects()
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return series.to_numpy()
    if not _is_nullable(dtype):
        raise InvalidInput(
            f"the fold takes numbers, but {what} has the dtype {dtype}; convert it with astype(float), "
            "or make it an index with set_index"
        )
    if not series.hasnans:
        return series.to_numpy(dtype.numpy_dtype)
    if dtype.kind in "iu" and not series.dropna().between(-(2**53), 2**53).all():
        raise InvalidInput(f"{what} has missing values beside integers too large for a float; use fillna")
    return series.to_numpy(np.float64, na_value=np.nan)


def _dimensions(sizes: Mapping[Any, int], coordinates: Mapping[Any, Any]) -> dict[Any, Axis]:
    axes = {}
    for name in sorted(sizes, key=text_of):
        if name in coordinates and coordinates[name].dims == (name,):
            axes[name] = axis_of("dimension", coordinates[name].to_index())._replace(name=text_of(name))
        else:
            axes[name] = Axis("dimension", text_of(name), sizes[name], "", np.arange(sizes[name]))
    return axes


def _sorted_values(variable: Any, axes: Mapping[Any, Axis]) -> Any:
    names = [name for name in axes if name in variable.dims]
    values = variable.transpose(*names).values
    return values[np.ix_(*(axes[name].order for name in names))] if names else values


def take_data_array_apart(array: Any) -> dict[Any, Any]:
    axes = _dimensions(array.sizes, array.coords)
    coordinates = sorted(filter(None, (_describe_coordinate(each, axes) for each in array.coords.values())))
    key = _key(array, axes.values(), coordinates, array.coords.to_dataset(), array.name, dict(array.sizes))
    return {key: _sorted_values(array.variable, axes)}


def _describe_coordinate(coordinate: Any, axes: Mapping[Any, Axis]) -> str:
    """Give what must be equal in all results, beyond the labels of the axes."""
    units = coordinate.attrs.get("units", getattr(coordinate.data, "units", None))
    suffix = "" if units is None else f" in {str(units)!r}"
    name = text_of(coordinate.name)
    if coordinate.dims == (coordinate.name,):
        return suffix and name + suffix
    values = _sorted_values(coordinate.variable, axes)
    if values.ndim == 0:
        return f"{name} = {text_of(values[()])}{suffix}"
    if values.dtype.kind == "f":
        content = np.where(np.isnan(values), np.nan, values + 0.0).astype(np.float64).tobytes()
    else:
        content = "\n".join(map(text_of, values.flat)).encode()
    along = text_of(tuple(each for each in axes if each in coordinate.dims))
    return f"{name} along {along} with the hash {hashlib.sha256(content).hexdigest()[:16]}{suffix}"


def put_together(key: tuple[Any, ...], numbers: Any, keeps_units: bool) -> Any:
    """Give folded numbers the type, the labels and the order of the first result."""
    attributes, *layout = key[-1].fields
    rebuild: Any = {"Series": _series, "DataFrame": _frame, "DataArray": _data_array}[key[1]]
    value = rebuild(numbers, *layout)
    value.attrs = {name: each for name, each in attributes.items() if keeps_units or name != "units"}
    return value


def _column(numbers: Any, index: Axis, is_nullable: bool) -> Any:
    column = _unsorted(numbers, [index])
    return sys.modules["pandas"].array(column) if is_nullable else column


def _series(numbers: Any, index: Any, name: Any, is_nullable: bool) -> Any:
    column = _column(numbers, axis_of("index", index), is_nullable)
    return sys.modules["pandas"].Series(column, index, name=name)


def _frame(numbers: Any, index: Any, columns: Any, are_nullable: list[bool]) -> Any:
    rows, places = axis_of("index", index), np.argsort(axis_of("columns", columns).order).tolist()
    arrays = {at: _column(numbers[place], rows, are_nullable[at]) for at, place in enumerate(places)}
    return sys.modules["pandas"].DataFrame(arrays, index).set_axis(columns, axis="columns")


def _data_array(numbers: Any, coordinates: Any, name: Any, sizes: dict[Any, int]) -> Any:
    axes = _dimensions(sizes, coordinates.coords)
    values = _unsorted(numbers, axes.values()).transpose([list(axes).index(each) for each in sizes])
    return importlib.import_module("xarray").DataArray(values.copy(), coordinates.coords, list(sizes), name)
