#pragma once

#include "profile/symbols/go_table.h"
#include "profile/unwind/rows.h"

namespace skep::profile {

void add_go_rules(const GoTable& table, Rows& rows);

}  // namespace skep::profile
