import { quote, suggest, usageError } from "@millrace/core";
import * as z from "zod";

type Schema = z.core.$ZodType;
type Path = readonly PropertyKey[];

/** For a schema that is used a few times, which would not repay compiling it. */
export const UNCOMPILED = { jitless: true };

/** The keys that the object at `path` may have. */
function keysAt(schema: Schema, path: Path): string[] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((option) => keysAt(option, path));
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodLazy)
    return keysAt(schema.unwrap(), path);
  if (schema instanceof z.ZodArray) return keysAt(schema.element, path.slice(1));
  if (!(schema instanceof z.ZodObject)) return [];
  return path.length === 0 ? Object.keys(schema.shape) : keysAt(schema.shape[String(path[0])], path.slice(1));
}

function explain(schema: Schema, issue: z.core.$ZodIssue, above: Path = []): string {
  const path = [...above, ...issue.path];
  if (issue.code === "invalid_union") {
    // The alternative that has the right shape says more than a list of all the shapes.
    const near = issue.errors.find(([first]) => first.code !== "invalid_type" || first.path.length > 0);
    if (near) return explain(schema, near[0], path);
  }
  const place = path
    .map((key, at) => (typeof key === "number" ? `[${key}]` : `${at > 0 ? "." : ""}${String(key)}`))
    .join("");
  if (issue.code === "unrecognized_keys") {
    return `${quote(issue.keys[0])} is not an option${place && ` of ${place}`}. ${suggest(issue.keys[0], keysAt(schema, path))}`;
  }
  const shapes =
    issue.code === "invalid_union"
      ? issue.errors.flatMap(([first]) => ("expected" in first ? [first.expected] : []))
      : [];
  const finding =
    shapes.length > 0 ? `expected ${[...new Set(shapes)].join(" or ")}` : issue.message.replace(/^Invalid input: /, "");
  if (/received undefined$/.test(finding) && place) return `${place} is required.`;
  return `${place && `${place}: `}${finding.replace(/\.$/, "")}.`;
}

/** Parses options, or raises a usage error that says where they are wrong, and the nearest valid name. */
export function validate<S extends z.ZodType>(schema: S, given: unknown, subject: string): z.output<S> {
  const parsed = schema.safeParse(given, UNCOMPILED);
  if (parsed.success) return parsed.data;
  const { issues } = parsed.error;
  // A misspelt key also makes a required one absent, and is the cause.
  throw usageError(
    `${subject}: ${explain(schema, issues.find(({ code }) => code === "unrecognized_keys") ?? issues[0])}`,
  );
}

/** As `validate`, for options that may all be left out. They mostly are, and then a lazy schema is never built. */
export function validateGiven<S extends z.ZodType<object>>(
  schema: S,
  given: unknown,
  subject: string,
): Partial<z.output<S>> {
  const isEmpty = given?.constructor === Object && Object.keys(given).length === 0;
  return isEmpty ? {} : validate(schema, given, subject);
}
