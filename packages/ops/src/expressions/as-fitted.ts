// An expression means what it meant at the fit. If a column of integers now holds floats, `x // 2` is still 3 for 7.0,
// and its text is still "7". Only rows with a value that the fitted type cannot hold are worked in the wider one.
import { type FlatVector, isFlat, isNested, MillraceError, type PlainVector } from "@millrace/core";
import { castExactly, castValues } from "@millrace/kernels";
import { changedKind, fittedTypeOf, widestOf } from "../graph/fitted-type.ts";
import type { Column } from "../graph/nodes.ts";
import { checkTypes, type Expression } from "./check.ts";
import { choose } from "./conditions.ts";
import type { Term } from "./term.ts";

function checkWider(text: string, find: (name: string) => Column): Expression | undefined {
  try {
    return checkTypes(text, find);
  } catch (error) {
    if (error instanceof MillraceError) return undefined;
    throw error;
  }
}

/** For an expression that cannot take the wider types at all, such as a date plus a number of days. */
const fittedOnly = ({ term, columns }: Expression): Term => ({
  type: term.type,
  evaluate(batch) {
    const narrow = (vector: PlainVector, at: number) =>
      isFlat(vector) ? castValues(batch.scope, vector, columns[at].type, castExactly) : vector;
    return term.evaluate({ ...batch, columns: batch.columns.map(narrow) });
  },
});

const byRow = (fitted: Expression, wider: Term): Term => ({
  type: wider.type,
  evaluate(batch) {
    const { scope, rows } = batch;
    const isWider = scope.zeros(Uint8Array, rows);
    const columns = batch.columns.map((vector, at) => {
      const narrow = isFlat(vector) ? castExactly(scope, vector, fitted.columns[at].type) : vector;
      for (let row = 0; narrow.valid && row < rows; row++)
        isWider[row] |= (vector.valid?.[row] ?? 1) - narrow.valid[row];
      return narrow;
    });
    const fits = scope.allocate(Uint8Array, rows);
    for (let row = 0; row < rows; row++) fits[row] = 1 - isWider[row];
    const asFitted = castValues(
      scope,
      fitted.term.evaluate({ ...batch, columns, live: fits }) as FlatVector,
      wider.type,
    );
    if (!isWider.includes(1)) return asFitted;
    const picks = scope.allocate(Int32Array, rows);
    picks.set(isWider);
    return choose(scope, [asFitted, wider.evaluate({ ...batch, live: isWider })], picks);
  },
});

/** Parses and checks an expression. `find` gives the column that a name stands for. */
export function checkExpression(text: string, find: (name: string) => Column): Expression {
  const given = new Map<Column, Column>();
  const fitted = checkTypes(text, (name) => {
    const column = find(name);
    if (!changedKind(column) || isNested(column.type)) return column;
    const narrow = { ...column, type: widestOf(fittedTypeOf(column)) };
    given.set(narrow, column);
    return narrow;
  });
  if (given.size === 0) return fitted;
  const wider = isNested(fitted.term.type) ? undefined : checkWider(text, find);
  return {
    term: wider ? byRow(fitted, wider.term) : fittedOnly(fitted),
    columns: fitted.columns.map((column) => given.get(column) ?? column),
    size: 2 * fitted.size,
  };
}
