// Writes the source of pymillrace's operator classes, from the spec's JSON Schema.

const SCALARS = { string: "str", integer: "int", number: "float", boolean: "bool", null: "None" };
const COLUMNS = "#/definitions/spec.columns";
/** Required options can be given by position, and so can those that NVTabular's scripts usually give that way. */
const POSITIONAL = {
  AddMetadata: ["tags"],
  Bucketize: ["boundaries"],
  Clip: ["minValue", "maxValue"],
  DifferenceLag: ["partitionCols"],
  FillMissing: ["fillVal"],
  ListSlice: ["start", "end"],
};
/** The room for a docstring's text. */
const WIDTH = 108;

const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const union = (types) => [...new Set(types)].join(" | ");
const literal = (value) => (typeof value === "boolean" ? (value ? "True" : "False") : JSON.stringify(value));

function annotation(schema) {
  if (schema.$ref) return schema.$ref === COLUMNS ? "Sequence[Selector]" : "object";
  const choices = schema.anyOf ?? schema.oneOf ?? schema.allOf;
  if (choices) return union(choices.map(annotation));
  if (schema.enum || "const" in schema) return `Literal[${(schema.enum ?? [schema.const]).map(literal).join(", ")}]`;
  if (Array.isArray(schema.type)) return union(schema.type.map((type) => annotation({ ...schema, type })));
  if (schema.type === "array") return `Sequence[${union([schema.items ?? {}].flat().map(annotation))}]`;
  if (schema.type === "object")
    return `Mapping[str, ${schema.properties ? "object" : annotation(schema.additionalProperties ?? {})}]`;
  return SCALARS[schema.type] ?? "object";
}

/** Lines of a docstring. Those after the first hang by `hang`. */
const wrap = (text, indent, hang = "") =>
  text
    .replace(/\\|"(?=")/g, "\\$&")
    .match(new RegExp(`\\S.{0,${WIDTH}}(?=\\s|$)|\\S+`, "g"))
    .map((line, at) => `${indent}${at > 0 ? hang : ""}${line}`);

function operatorClass({ title, description, properties: { op: _name, ...options }, required }) {
  const names = Object.keys(options);
  // Descriptions mention other options by the names that a spec gives them.
  const inPython = (text) => text.replace(/\w+/g, (word) => (names.includes(word) ? snakeCase(word) : word));
  const explained = Object.entries(options).flatMap(([name, option]) => {
    const fallback = "default" in option ? ` By default ${literal(option.default)}.` : "";
    return wrap(`${snakeCase(name)}: ${inPython(option.description)}${fallback}`, "        ", "    ");
  });
  // The engine owns the defaults, so None stands for each.
  const parameter = (name) =>
    `${snakeCase(name)}: ${name === "table" ? "Location | ArrowStream" : annotation(options[name])}${required.includes(name) ? "" : " | None = None"}`;
  const positional = POSITIONAL[title] ?? names.filter((name) => required.includes(name));
  const named = names.filter((name) => !positional.includes(name));
  return [
    `class ${title}(Operator):`,
    `    """${wrap(inPython(description), "", "    ").join("\n")}`,
    "",
    "    Args:",
    ...explained,
    '    """',
    "",
    "    def __init__(",
    ...["self", ...positional.map(parameter), "*", ...named.map(parameter)].map((text) => `        ${text},`),
    "    ) -> None:",
    "        super().__init__(",
    `            "${title}",`,
    ...names.map(snakeCase).map((name) => `            ${name}=${name},`),
    "        )",
  ].join("\n");
}

export function operatorsModule({ definitions }) {
  const operators = definitions["spec.step"].anyOf.map(({ $ref }) => definitions[$ref.split("/").at(-1)]);
  const header = `# Generated from \`millrace schema\` by scripts/python-operators.js.
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from .._branch import Operator, Selector
from .._types import ArrowStream, Location

__all__ = [
${operators.map(({ title }) => `    "${title}",`).join("\n")}
]`;
  return `${[header, ...operators.map(operatorClass)].join("\n\n\n")}\n`;
}
