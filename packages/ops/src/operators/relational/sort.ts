import * as z from "zod";
import { defineOperator } from "../../spec/operator.ts";
import { Directions, descendingKeys, listOf, Names } from "./options.ts";
import { sortKey } from "./shared.ts";

/** A stable sort of the whole dataset, with missing values last in either direction. */
export const sort = defineOperator({
  name: "Sort",
  options: () => z.strictObject({ by: Names(), ascending: Directions() }),
  plan({ graph, columns, column, options }) {
    const keys = listOf(options.by).map((name) => sortKey(graph, column(name)));
    const descending = descendingKeys(options.ascending, keys.length);
    const { carry } = graph.barrier("rows", {
      orderBy: keys.map((key, at) => ({ column: key, descending: descending[at] })),
    });
    return { columns: columns.map(carry), carry };
  },
});
