// A saved workflow's live rows as TypeScript, for `Workflow.load<In, Out>()`.

import { type DataType, type Field, isNumeric } from "@millrace/core";
import { type Column, originOf, type Program, sourcesBehind } from "@millrace/ops";
import { stringLiteral } from "./string-literal.ts";

type Side = "in" | "out";

const keyOf = (name: string) => (/^[A-Za-z_$][\w$]*$/.test(name) ? name : stringLiteral(name));

/** `isSmall` says that the integers are known to be below 2^53. */
function valueType(type: DataType, side: Side, isSmall: boolean): string {
  const orNull = (inner: DataType) => nullable(valueType(inner, side, isSmall));
  switch (type.kind) {
    case "list":
      return side === "in" ? `ArrayLike<${orNull(type.element)}> & object` : `(${orNull(type.element)})[]`;
    case "struct":
      return `{ ${type.fields.map((field) => `${keyOf(field.name)}: ${orNull(field.type)}`).join("; ")} }`;
    case "int64":
    case "uint64":
    case "time":
      return isSmall ? "number" : "number | bigint";
    case "date":
      return side === "in" ? "Date | string" : "Date";
    case "timestamp":
      return "Date | string";
    case "decimal":
      return side === "in" ? "number | string" : "string";
    case "binary":
    case "fixedBinary":
      return side === "in" ? "Uint8Array | string" : "Uint8Array";
    case "bool":
      return "boolean";
    default:
      // A column that had no values at the fit takes any.
      return isNumeric(type) ? "number" : type.kind === "string" ? "string" : "unknown";
  }
}

const nullable = (type: string) => (type === "unknown" ? type : `${type} | null`);

function outputType({ type, slot, properties }: Column): string {
  const origin = originOf(slot);
  const plain = valueType(type, "out", origin?.kind === "ids" || properties.embedding_sizes !== undefined);
  // Categorify has an id for a missing value.
  return origin?.kind === "ids" && origin.reservedIds > 0 && type.kind !== "list" ? plain : nullable(plain);
}

function declaration<Item extends Field>(name: string, fields: readonly Item[], typeOf: (field: Item) => string) {
  return [`export type ${name} = {`, ...fields.map((field) => `  ${keyOf(field.name)}: ${typeOf(field)};`), "};"].join(
    "\n",
  );
}

const liveInputs = ({ outputs }: Program): Field[] =>
  sourcesBehind(outputs.map(({ slot }) => slot)).map(({ name, outputs: [{ type }] }) => ({ name, type }));

export function rowTypes(program: Program): string {
  return [
    "// From millrace inspect --types. Use as Workflow.load<In, Out>(location).",
    declaration("In", liveInputs(program), ({ type }) => nullable(valueType(type, "in", false))),
    "",
    declaration("Out", program.outputs, outputType),
  ].join("\n");
}
