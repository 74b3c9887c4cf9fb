// Prints each row as KIND, REASON and FUNCTION, with tabs between.
#include <cstdio>

#include "capture/drop_table.h"

int main() {
  for (const dnstrace::DropPattern& row : dnstrace::drop_table())
    std::printf("%d\t%s\t%s\n", static_cast<int>(row.kind), row.reason, row.function);
}
