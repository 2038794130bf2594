// Brings the values of each group together, a column at a time, as sort keys.
#pragma once

#include <functional>

#include "groups/by_group.h"

namespace stridewise {

// The values of one group in one column that take part, in order of entries.
struct Members {
  Size outer, group, column;
  Size count;
  SortKey* keys;  // may be changed
  const Size* entries;
  SortKey* spare;  // scratch space
};

// Calls `use` from several threads. It gets `spare_per_key` keys of scratch space for each member.
void for_each_group(const GroupedValues& from, Size spare_per_key,
                    const std::function<void(const Members&)>& use);

// Reorders the keys so that keys[rank] is what a sort would put there, with none larger before it
// and none smaller after it.
void select_rank(SortKey* keys, Size count, Size rank);

}  // namespace stridewise
