import {
  type DataType,
  dataError,
  type Field,
  type FlatVector,
  INT64,
  isFloat,
  isInteger,
  locate,
  quote,
  type Scope,
  valuesOf,
} from "@millrace/core";
import type { Batch, Footer } from "@millrace/formats";
import { countValid, flatten, maskNaN } from "@millrace/kernels";
import type { ObjectInfo } from "@millrace/storage";
import { type StoredFile, slicesOf } from "../../table/stored-table.ts";
import type { TaskContext, TaskType } from "../context.ts";
import { asVocabulary } from "./given-vocabulary.ts";
import type { FinishedKeys } from "./keyed-result.ts";
import { countFields, writeTable } from "./table-writer.ts";

export interface VocabularyFiles {
  readonly name: string;
  readonly keyType: DataType;
  /** A file, or the parts of one, in order. */
  readonly files: readonly ObjectInfo[];
}

/** The id of a file's first row, which pandas records as the start of its index. */
function firstIdOf({ metadata }: Footer): number | undefined {
  try {
    const [{ start, step = 1 }] = JSON.parse(metadata.get("pandas") ?? "").index_columns;
    return Number.isInteger(start) && step === 1 ? start : undefined;
  } catch {
    return undefined;
  }
}

/** The column of values, and that of their counts if there is one. */
function columnsOf({ fields }: Footer, name: string): Field[] {
  const key = fields.find((field) => field.name === name) ?? fields[0];
  const count = fields.find((field) => field.name === `${key?.name}_size`);
  const others = fields.filter((field) => field !== key && field !== count && !field.name.startsWith("__index"));
  if (!key || (key.name !== name && others.length > 0)) throw dataError(`It has no column ${quote(name)}.`);
  return [{ name: key.name, type: key.type }, ...(count ? [{ name: count.name, type: INT64 }] : [])];
}

/** NVTabular turns integers that had nulls among them into floats. They are turned back, if no digit was lost. */
async function storedType({ scanner }: TaskContext, key: Field, files: readonly StoredFile[], keyType: DataType) {
  if (!isFloat(key.type)) return keyType;
  for await (const { columns } of scanner.scan([key], slicesOf({ files }))) {
    const odd = valuesOf(columns[0]).find(
      (value) => value !== null && !Number.isNaN(value) && !Number.isSafeInteger(value),
    );
    if (odd !== undefined && isInteger(keyType))
      throw dataError(`It holds ${odd} as a float, which is not exactly one of the column's integers.`);
    if (odd !== undefined) return keyType;
  }
  return keyType.kind === "float64" ? INT64 : keyType;
}

async function convert(context: TaskContext, scope: Scope, { name, keyType, files: refs }: VocabularyFiles) {
  const { scanner } = context;
  const files: StoredFile[] = [];
  const starts: (number | undefined)[] = [];
  let rowsBefore = 0;
  for (const ref of refs) {
    const { footer } = await scanner.open(ref);
    const start = firstIdOf(footer);
    starts.push(start === undefined ? start : start - rowsBefore);
    files.push({ ref, groupRows: footer.groupRows });
    for (const rows of footer.groupRows) rowsBefore += rows;
  }
  const [key, ...count] = columnsOf((await scanner.open(refs[0])).footer, name);
  const type = await storedType(context, key, files, keyType);
  let valueCount = 0;
  async function* entries(): AsyncGenerator<Batch> {
    for await (const { rows, columns } of scanner.scan([{ ...key, type }, ...count], slicesOf({ files }))) {
      const keys = maskNaN(scope, flatten(scope, columns[0]) as FlatVector);
      if (keys.valid && countValid(scope, keys.valid) < rows)
        throw dataError("It has a row for null, as files from before NVTabular 23.06 do. Their ids cannot be kept.");
      for (const each of columns[1] ? valuesOf(columns[1]) : []) valueCount += Number(each);
      yield { rows, columns: [keys, ...columns.slice(1)] };
      scope.reset();
    }
  }
  const fields = countFields(type);
  const { table, locations } = await writeTable(context, name, fields, asVocabulary(context, type, entries()));
  const firstId = starts.every((start) => start === starts[0]) ? starts[0] : undefined;
  return { locations, firstId, state: { valueCount, missingCount: 0, leftOutCount: 0, table } };
}

/** Rewrites one of NVTabular's `unique.*.parquet` as a table, in the same order. */
export const importVocabularyTask: TaskType<VocabularyFiles, FinishedKeys & { readonly firstId?: number }> = {
  kind: "import",
  holders: ["sort"],
  async run(input, context) {
    using scope = context.arena.open("importing a vocabulary");
    try {
      return await convert(context, scope, input);
    } catch (error) {
      throw locate(error, input.files[0].uri);
    }
  },
};
