import { printable } from "@millrace/core";
import type { ColumnProfile } from "@millrace/engine";
import type { PlainValue } from "@millrace/ops";
import { html } from "hono/html";
import type { Finding } from "./findings.ts";
import { percent, shorten } from "./wording.ts";

const TOP_VALUES = 6;
/** A few other values are listed if their shares moved by this much, since they may be why the column drifted. */
const MOVERS = { most: 2, leastChange: 0.02 };

interface Listed {
  readonly value: PlainValue;
  /** Of all the values, missing ones included: in the baseline and in the new data. */
  readonly shares: readonly (number | undefined)[];
  /** Set if it is too rare for the baseline to list, and its new share is from a sample. */
  readonly isNewcomer?: boolean;
}

function valueLabel(value: PlainValue): string {
  if (Array.isArray(value)) return `(${value.map(valueLabel).join(", ")})`;
  if (value instanceof Uint8Array) return `0x${Buffer.from(value).toString("hex")}`;
  if (value instanceof Date) return value.toJSON() ?? "an invalid date";
  return value === "" ? '""' : printable(String(value));
}

function shareOf(column: ColumnProfile | undefined, hash: number): number | undefined {
  if (!column?.top) return undefined;
  const count = column.top.values.find(([other]) => other === hash)?.[2];
  return count ? (count / column.top.total) * (1 - column.missing / column.count) : 0;
}

function listedIn({ vocabulary, baseline, found }: Finding): Listed[] {
  if (!vocabulary) {
    const values = (baseline?.top ?? found?.top)?.values ?? [];
    const listed = values.map(([hash, value]) => ({ value, shares: [shareOf(baseline, hash), shareOf(found, hash)] }));
    const newcomers = found?.newcomers?.map(([, value, share]) => ({
      value,
      shares: [0, share * (1 - found.missing / found.count)],
      isNewcomer: true,
    }));
    return [...listed, ...(newcomers ?? [])];
  }
  const usages = [vocabulary.usage, vocabulary.found];
  return vocabulary.values.map((value, rank) => ({
    value,
    shares: usages.map((usage) => usage && (usage.ranks[rank] ?? 0) / (usage.count || 1)),
  }));
}

const changeOf = ({ shares: [before, after] }: Listed): number =>
  Math.abs((after ?? before ?? 0) - (before ?? after ?? 0));

export function topValues(finding: Finding) {
  const all = listedIn(finding).sort((a, b) => (b.shares[0] ?? 0) - (a.shares[0] ?? 0));
  const movers = all
    .slice(TOP_VALUES)
    .filter((each) => changeOf(each) >= MOVERS.leastChange)
    .sort((a, b) => changeOf(b) - changeOf(a))
    .slice(0, MOVERS.most);
  const rows = [...all.slice(0, TOP_VALUES), ...movers];
  if (rows.length === 0) return undefined;
  const widest = Math.max(...rows.flatMap(({ shares }) => shares.map((share) => share ?? 0))) || 1;
  const row = ({ value, shares, isNewcomer }: Listed) => {
    const known = shares.flatMap((share, series) =>
      share === undefined ? [] : { share, series: series ? "new" : "baseline" },
    );
    const bars = known.map(
      ({ share, series }) =>
        html`<div class="bar ${series}" style="width:${((100 * share) / widest).toFixed(1)}%"></div>`,
    );
    const text = (share: number) => (!isNewcomer ? percent(share) : share ? `≈${Math.round(100 * share)}%` : "rare");
    const cells = known.map(({ share, series }) => html`<td class="share in-${series}">${text(share)}</td>`);
    const label = valueLabel(value);
    return html`<tr><td title="${shorten(label, 300)}">${shorten(label, 60)}</td><td class="bars">${bars}</td>${cells}</tr>`;
  };
  const caption = movers.length > 0 ? "Top values, and others that moved" : "Top values";
  return html`<figure><figcaption>${caption}</figcaption><table class="values">${rows.map(row)}</table></figure>`;
}
