import {
  allocateFixed,
  BINARY,
  type DataType,
  decimalFromBytes,
  decimalText,
  elementType,
  type FlatVector,
  INTEGER_KINDS,
  idProperties,
  integerRange,
  type NumberArray,
  quote,
  type Scope,
  usageError,
} from "@millrace/core";
import { address, kernelsOf, storageCode } from "@millrace/kernels";
import * as z from "zod";
import type { Graph } from "../graph/graph.ts";
import { sortableValues } from "../graph/groups.ts";
import { exactKeys } from "../graph/keys.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { defineOperator } from "../spec/operator.ts";
import { asCategorical } from "../spec/options.ts";
import { groupsOf } from "../spec/selectors.ts";
import { encode, jointKeys, type Keys, MOST_IDS, type ToIds } from "./categorify/vocabulary.ts";

const Options = () => z.strictObject({ dtype: z.enum(INTEGER_KINDS).default("int64") });

/** Planning has checked that the largest id fits the type. */
const numbering =
  (type: DataType): ToIds =>
  (scope, _keys, ranks) => {
    const valid = ranks.includes(-1) ? scope.allocate(Uint8Array, ranks.length) : null;
    for (let row = 0; valid && row < ranks.length; row++) valid[row] = ~ranks[row] >>> 31;
    const ids = allocateFixed<NumberArray>(scope, type, ranks.length, valid);
    if (ids.values.BYTES_PER_ELEMENT === 4) ids.values.set(ranks);
    else kernelsOf(scope).widen(address(scope, ranks), storageCode(ranks), ranks.length, ids.values.byteOffset);
    return ids;
  };

/** The bytes of decimals do not sort as their values do, so their sign bits are flipped. */
function inValueOrder(graph: Graph, keys: Keys): Pick<Keys, "columns" | "decodeKey"> {
  const { columns, fittedType: type } = keys;
  if (type.kind !== "decimal") return keys;
  const flip = (scope: Scope, values: FlatVector) => sortableValues(scope, exactKeys(scope, values, type));
  return {
    columns: columns.map((column) => graph.mapElements(column, BINARY, flip)),
    decodeKey(key) {
      const bytes = (key as Uint8Array).map((byte, at) => (at === 0 ? byte ^ 0x80 : byte));
      return decimalText(decimalFromBytes(bytes), type.scale);
    },
  };
}

/** Numbers the values from 0, in their order. A group shares its ids. Missing and unknown values give missing. */
export const labelEncode = defineOperator({
  name: "LabelEncode",
  options: Options,
  plan({ graph, columns, options: { dtype } }) {
    const encoded = new Map<string, Column>();
    for (const group of groupsOf(columns)) {
      const name = group.columns.map((column) => column.name).join("_");
      const keys = inValueOrder(graph, jointKeys(graph, { name, columns: group.columns }));
      const vocabulary = graph.countKeys(name, keys.columns, {
        keyType: elementType(keys.columns[0].type),
        measures: [],
        result: { kind: "ranked", byKey: true, limit: MOST_IDS, minCount: 0 },
      });
      const size = vocabulary.result?.table?.rows ?? 0;
      if (size - 1 > integerRange(dtype)[1])
        throw usageError(
          `The ids of ${quote(name)} reach ${size - 1}, which dtype ${dtype} cannot hold. Choose a wider dtype.`,
        );
      for (const column of keys.columns) {
        if (encoded.has(column.name))
          throw usageError(
            `${quote(column.name)} is selected twice, and can have only one set of ids. Put it in one group.`,
          );
        const ids = encode(graph, column, vocabulary, { type: { kind: dtype }, toIds: numbering({ kind: dtype }) });
        withOrigin(ids, { kind: "ids", firstId: 0, reservedIds: 0, vocabulary, decodeKey: keys.decodeKey });
        encoded.set(column.name, asCategorical(ids, size > 0 ? idProperties(size, name) : {}));
      }
    }
    return columns.map(({ name }) => encoded.get(name)!);
  },
});
