#pragma once

#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "ir/term.h"

namespace isomorph {

/// A table that only grows, with its entries side by side. Were the entries for a large graph freed one by one, the
/// next pass would get them back scattered over the heap, and would wait for memory at every step.
template <class Table>
class GrowingTable : std::pmr::monotonic_buffer_resource, public Table {
 public:
  GrowingTable() : Table(static_cast<std::pmr::memory_resource*>(this)) {}
};

using TermSet = GrowingTable<std::pmr::unordered_set<Term>>;

template <class T>
using TermMap = GrowingTable<std::pmr::unordered_map<Term, T>>;

}  // namespace isomorph
