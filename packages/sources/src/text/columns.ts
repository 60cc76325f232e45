import {
  commonType,
  type DataType,
  INT64,
  isInteger,
  isNumber,
  isNumeric,
  quote,
  STRING,
  sameType,
} from "@millrace/core";
import {
  type Choice,
  type ColumnProfile,
  guessReading,
  type Hints,
  hasShortYear,
  likelyNotation,
  NO_TYPE,
  type Notation,
  type Reading,
  readingAs,
  type TextColumn,
} from "@millrace/formats";
import { declaredTypes, declaredTypesAmong } from "../common/declared-types.ts";
import type { ReadOptions } from "../common/options.ts";
import type { TextSample } from "./sample.ts";

export interface ChosenColumn extends TextColumn, Pick<Choice, "doubt"> {
  readonly warning?: string;
}

/** The columns of a fitted workflow's input, by name. */
export type Fitted = ReadonlyMap<string, Reading>;

/** Those of the fit still hold when more are given, as they do for a live row. */
function allNulls({ nulls }: ReadOptions, saved: { readonly notation?: Notation } | undefined) {
  return saved?.notation?.nulls ? [...new Set([...saved.notation.nulls, ...(nulls ?? [])])] : nulls;
}

function withNulls(notation: Notation | undefined, nulls: readonly string[] | undefined) {
  const merged = { ...notation, ...(nulls?.length && { nulls }) };
  return Object.keys(merged).length > 0 ? { notation: merged as Notation } : {};
}

const FROM_LEDGER = String.raw`CAST(regexp_replace(x, '^\((.*)\)$|^(.*)-$', '-\1\2') AS DOUBLE)`;

/** What the user should know of a guess that may not be what they meant. */
function guessWarning(name: string, type: DataType, profile: ColumnProfile, { dateOrder }: ReadOptions) {
  const { spoiler, hexKey, amount, ledgerNegative } = profile;
  if (!profile.hasText)
    return `Column ${quote(name)} is empty in the sampled rows, and is read as text. Give it a --type if it is not.`;
  if (hexKey)
    return `${hexKey.place}: ${quote(hexKey.text)} may be a hex key, so column ${quote(name)} is read as text. Pass --type ${quote(`${name}=float64`)} if it is a number.`;
  if (type.kind === "string" && amount)
    return `${amount.place}: the ${quote(amount.unit)} in ${quote(amount.text)} makes column ${quote(name)} text. To get numbers, use Derive with CAST(replace(x, '${amount.unit}', '') AS DOUBLE), replacing any separators too. To keep the text, pass --type ${quote(`${name}=string`)}.`;
  if (type.kind === "string" && ledgerNegative)
    return `${ledgerNegative.place}: ${quote(ledgerNegative.text)} may be a negative number, but makes column ${quote(name)} text. To get numbers, use Derive with ${FROM_LEDGER}, replacing any separators too. To keep the text, pass --type ${quote(`${name}=string`)}.`;
  if (type.kind === "string" && spoiler)
    return `${spoiler.place}: ${quote(spoiler.text.slice(0, 60))} makes column ${quote(name)} text, though most of it is numbers or dates. If that stands for a missing value, pass it with --null.`;
  const isTime = type.kind === "date" || type.kind === "timestamp";
  const example = isTime && !dateOrder ? profile.counterexample(INT64) : undefined;
  return example && hasShortYear(example.text)
    ? `${example.place}: ${quote(example.text)} in column ${quote(name)} is read as a date with its year last. Confirm that with --date-order, or pass --type ${quote(`${name}=string`)}.`
    : undefined;
}

function delimitedColumns(sample: TextSample, options: ReadOptions, fitted: Fitted): ChosenColumn[] {
  const { profiles } = sample.delimited;
  const declared = declaredTypesAmong(options, [...profiles.keys()]);
  const { delimiter } = sample.files[0].table!.dialect;
  const { decimal, dateOrder } = options;
  const likely = likelyNotation([...profiles.values()], delimiter);
  const hints: Hints = { decimal, dateOrder, likely, delimiter };
  return [...profiles].map(([name, profile]) => {
    const saved = fitted.get(name);
    const wanted = declared.get(name) ?? saved?.type;
    const nulls = allNulls(options, saved);
    const found = wanted && readingAs(name, profile, hints, wanted, saved && (saved.notation ?? {}));
    // What the sample shows not to fit is still tried if the user or the fit named markers that the sample knew nothing of.
    const isTried =
      declared.has(name) || (nulls !== options.nulls && nulls?.includes(profile.counterexample(wanted!)?.text ?? ""));
    const known = found ?? (wanted && isTried ? { type: wanted, notation: saved?.notation } : undefined);
    if (known) {
      const preset = {
        ...known.notation,
        ...(decimal === "," && { decimalComma: true as const }),
        ...(dateOrder && { dateOrder }),
      };
      return {
        name,
        type: known.type,
        doubt: found?.doubt,
        isGuessed: false,
        isKey: saved?.isKey && !declared.has(name),
        ...withNulls(found ? found.notation : preset, nulls),
      };
    }
    const { type, notation, doubt } = guessReading(name, profile, hints);
    if (sample.isWhole && !profile.hasText)
      return { name, type: NO_TYPE, isGuessed: true, ...withNulls(undefined, nulls) };
    const warning = guessWarning(name, type, profile, options);
    return { name, type, doubt, warning, isGuessed: true, ...withNulls(notation, nulls) };
  });
}

/** Whether JSON values that look like `seen` can be read in the type that a workflow was fitted on. */
function canReadJsonAs(fitted: DataType, seen: DataType): boolean {
  if (fitted.kind === "null") return false;
  if (fitted.kind === "string") return true;
  if (seen.kind === "string" && (fitted.kind === "date" || fitted.kind === "timestamp")) return true;
  // JSON's numbers have no width. Whole ones suit any type of number, and the others any that has fractions.
  if (isNumber(fitted) && isNumeric(seen) && (sameType(seen, INT64) || !isInteger(fitted))) return true;
  const common = commonType(fitted, seen);
  return common !== undefined && sameType(common, fitted);
}

function jsonColumns({ json, isWhole }: TextSample, options: ReadOptions, fitted: Fitted): ChosenColumn[] {
  const declared = declaredTypes(options, [...json.fields.keys()]);
  return [...new Set([...json.fields.keys(), ...declared.keys()])].map((name) => {
    const shape = json.fields.get(name);
    const saved = fitted.get(name)?.type;
    const seen = shape?.type(NO_TYPE) ?? NO_TYPE;
    const known = declared.get(name) ?? (saved && canReadJsonAs(saved, seen) ? saved : undefined);
    const nulls = allNulls(options, fitted.get(name));
    const { dateOrder } = options;
    const type = known ?? shape!.type(isWhole ? NO_TYPE : STRING);
    const warning =
      !known && shape?.isMixed
        ? `Column ${quote(name)} has values of several kinds, and is read as text. If some stand for a missing value, pass them with --null.`
        : undefined;
    const isKey = fitted.get(name)?.isKey && !declared.has(name);
    return { name, type, warning, isGuessed: !known, isKey, ...withNulls(dateOrder && { dateOrder }, nulls) };
  });
}

/** Each column's type: the one declared, else the one fitted on if the sample allows it, else a guess. */
export const chooseColumns = (sample: TextSample, options: ReadOptions, fitted: Fitted): ChosenColumn[] =>
  (sample.files[0].table ? delimitedColumns : jsonColumns)(sample, options, fitted);
