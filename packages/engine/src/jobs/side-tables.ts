import { locate, type Schema } from "@millrace/core";
import { mapSpecPaths, type Registry, type WorkflowSpec } from "@millrace/ops";
import { resolveUri } from "@millrace/storage";
import type { SideSources } from "../plan/scheduler.ts";
import type { TableSource } from "../table/table-source.ts";

/** Reads only their metadata. */
export async function openSides(
  open: (uri: string) => Promise<TableSource>,
  registry: Registry,
  spec: WorkflowSpec,
): Promise<SideSources> {
  const paths = new Set<string>();
  mapSpecPaths(registry, spec, (path) => {
    paths.add(path);
    return path;
  });
  const sides = new Map<string, TableSource>();
  for (const path of paths) {
    const input = await open(resolveUri(path)).catch((error) =>
      Promise.reject(locate(error, "A table that the workflow names")),
    );
    sides.set(path, input);
  }
  return sides;
}

/** The part of a definition that describes them. */
export const sideSchemas = (sides: SideSources): { sides?: Record<string, Schema> } =>
  sides.size > 0 ? { sides: Object.fromEntries([...sides].map(([path, { schema }]) => [path, schema])) } : {};
