// The step that a bound column goes through before any operator sees it.
import {
  type DataType,
  dataError,
  decimalText,
  type FixedVector,
  FLOAT64,
  type FlatVector,
  isNumber,
  locate,
  type NumberArray,
  nullNumbers,
  parseValue,
  type Scope,
  spellsFloat32,
  type Vector,
  valueAt,
  vectorOf,
} from "@millrace/core";
import {
  castExactly,
  castOrMissing,
  castValues,
  compareValues,
  copyOfValidity,
  type ElementFunction,
  mapElements,
  scaleOf,
} from "@millrace/kernels";
import { isSingle, withFittedType } from "../graph/fitted-type.ts";
import type { Graph } from "../graph/graph.ts";
import { refuseLostDigits } from "../graph/keys.ts";
import type { Column } from "../graph/nodes.ts";
import { withOrigin } from "../graph/origin.ts";
import { conformer } from "./conform.ts";
import type { Binding } from "./input-column.ts";

function withoutSpellings(scope: Scope, vector: FlatVector, spellings: readonly string[]): FlatVector {
  const { type, length } = vector;
  const given = type.kind === "string" ? spellings : isNumber(type) ? nullNumbers(spellings) : [];
  const values = given.map((spelling) => parseValue(type, spelling)).filter((value) => value !== undefined);
  if (values.length === 0) return vector;
  const nulls = vectorOf(scope, type, values) as FlatVector;
  const valid = copyOfValidity(scope, vector);
  for (let at = 0; at < nulls.length; at++)
    for (let row = 0; row < length; row++)
      if (valid[row] && compareValues(vector, row, nulls, at) === 0) valid[row] = 0;
  return { ...vector, valid };
}

function snapped(scope: Scope, vector: FixedVector<Float64Array>): FlatVector {
  const values = scope.copy(Float64Array, vector.values);
  for (let row = 0; row < values.length; row++) if (spellsFloat32(values[row])) values[row] = Math.fround(values[row]);
  return { ...vector, values };
}

const LARGEST_EXACT_SINGLE = 2 ** 24 - 1;

function refuseRoundedSingles(vector: FlatVector): void {
  const { values, valid } = vector as FixedVector<NumberArray>;
  const row = values.findIndex((value, at) => Math.abs(value) > LARGEST_EXACT_SINGLE && valid?.[at] !== 0);
  if (row >= 0)
    throw dataError(
      `The key ${values[row]} is a float32, and may already have lost digits. Write the column as integers, or read it with --type as float64 if it has not.`,
    );
}

function narrowed(scope: Scope, vector: FlatVector, type: DataType): FlatVector {
  try {
    refuseLostDigits(vector, type);
    return castValues(scope, vector, type, castExactly);
  } catch (error) {
    throw locate(error, "An update cannot add a key that the fitted type does not hold, so fit again");
  }
}

/** A float stands for the decimal that it is written as, and so for no other that rounds to it. */
const asWrittenFloats: ElementFunction = (scope, decimals) => {
  const floats = castValues(scope, decimals, FLOAT64);
  const back = castOrMissing(scope, floats, decimals.type);
  for (let row = 0; row < decimals.length; row++) {
    if (decimals.valid?.[row] === 0 || (back.valid?.[row] !== 0 && compareValues(decimals, row, back, row) === 0))
      continue;
    const shown = decimalText(valueAt(decimals, row) as bigint, scaleOf(decimals.type));
    throw dataError(
      `The key ${shown} has more digits than a float, which its column was at the fit. Fit again, or read it with --type as float64.`,
    );
  }
  return [floats];
};

function asFloats(graph: Graph, source: Column, type: DataType): Column {
  const convert = conformer(type, () => asWrittenFloats);
  const [column] = graph.mapRows([source], [{ ...source, type }], (scope, [vector]) => [convert(scope, vector)]);
  withOrigin(column, { kind: "same", source });
  return column;
}

type Adapter = (scope: Scope, vector: Vector) => Vector;

function adapter(type: DataType, fitted: DataType, binding: Binding): Adapter {
  const output = binding.narrows ? fitted : type;
  if (type.kind === "list") {
    const inner = adapter(type.element, fitted.kind === "list" ? fitted.element : fitted, binding);
    return (scope, list) =>
      list.layout === "list" ? { ...list, type: output, elements: inner(scope, list.elements) } : list;
  }
  if (type.kind === "struct") {
    const inner = type.fields.map((field, at) =>
      adapter(field.type, fitted.kind === "struct" ? fitted.fields[at].type : fitted, binding),
    );
    return (scope, struct) =>
      struct.layout === "struct"
        ? { ...struct, type: output, fields: struct.fields.map((field, at) => inner[at](scope, field)) }
        : struct;
  }
  const snaps = binding.snaps && isSingle(fitted) && type.kind === "float64";
  const each: ElementFunction = (scope, given) => {
    const present = withoutSpellings(scope, given, binding.nulls ?? []);
    if (binding.hasSingleKeys) refuseRoundedSingles(present);
    const values = snaps ? snapped(scope, present as FixedVector<Float64Array>) : present;
    return [binding.narrows ? narrowed(scope, values, fitted) : values];
  };
  return (scope, vector) => mapElements(scope, vector, each)[0];
}

/** A source column as operators are to see it. */
export function adapted(graph: Graph, given: Column, binding: Binding): Column {
  const source = binding.floatType ? asFloats(graph, given, binding.floatType) : given;
  const { fittedType = source.type, snaps, narrows, nulls, hasSingleKeys } = binding;
  let column = source;
  if (snaps || narrows || nulls || hasSingleKeys) {
    const adapt = adapter(source.type, fittedType, binding);
    const schema = { ...source, type: narrows ? fittedType : source.type };
    [column] = graph.mapRows([source], [schema], (scope, [vector]) => [adapt(scope, vector)]);
    withOrigin(column, { kind: "same", source });
  }
  return withFittedType(column, fittedType);
}
