#pragma once

#include "pool/item_block.hpp"
#include "pool/protocol.hpp"
#include "python.hpp"

// Items on their way from Python to a pool, and outcomes on their way back.
namespace fanfold::python {

/// The Python functions that prepare a job's items.
struct ItemPacking {
  /// Pickles an item that is not plain.
  nb::object dumps;
  /// For a journal: gives an item's digest, and what to send for it.
  nb::object identify;
  /// For a run with keys: gives the number of an item's key, and the name of the newest.
  nb::object number_key;
  nb::object name_key;
};

/// An item that cannot be pickled is replaced by one that fails its task with the same error.
void add_item(detail::ItemBlock& block, nb::handle item, const ItemPacking& packing);

/// Adds up to a block's worth, or just one item unless the iterator is `eager`: known never to wait. False
/// once it is exhausted.
bool draw_items(detail::ItemBlock& block, nb::handle iterator, bool eager, const ItemPacking& packing);

/// Stores each result in `values`, which has a place for task `first` at 0. A result that cannot be rebuilt
/// is described in `failures` instead.
void store_results(const detail::Results& results, nb::list& values, Index first, nb::list& failures);

/// The fields of a `_outcomes.RemoteFailure`.
nb::tuple failure_fields(const Failure& failure, const Value& detail = {});

}  // namespace fanfold::python
