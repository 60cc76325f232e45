import * as Plot from "@observablehq/plot";
import { raw } from "hono/html";
import { parseHTML } from "linkedom";

const { document } = parseHTML("<html></html>") as unknown as Pick<Plot.PlotOptions, "document">;

/** Markup for a page. Plot sets labels as text nodes, which are escaped when they are serialised. */
export const draw = (options: Plot.PlotOptions) =>
  raw(
    String(Plot.plot({ ...options, document, className: "plot", style: { fontFamily: "inherit", fontSize: "11px" } })),
  );
