import { messageOf } from "@millrace/core";

export interface Finding {
  readonly subject: string;
  /** A warning does not stop the job that the flags describe. */
  readonly status: "ok" | "warning" | "failed";
  readonly detail: string;
  readonly remedy?: string;
}

export type Verdict = Omit<Finding, "subject">;

export const ok = (detail: string): Verdict => ({ status: "ok", detail });
export const warning = (detail: string, remedy: string): Verdict => ({ status: "warning", detail, remedy });
export const failed = (detail: string, remedy: string): Verdict => ({ status: "failed", detail, remedy });

/** Runs one check. If it throws, that is its finding, and the others still run. */
export async function examine(
  subject: string,
  check: () => Verdict | Promise<Verdict>,
  remedy?: string,
): Promise<Finding> {
  try {
    return { subject, ...(await check()) };
  } catch (error) {
    return { subject, status: "failed", detail: messageOf(error), remedy };
  }
}
