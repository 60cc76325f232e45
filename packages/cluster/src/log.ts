import { type Logger, pino } from "pino";

export type { Logger };

/** JSON lines on stdout, each with these fields. */
export const createLog = (fields: Readonly<Record<string, string>>): Logger =>
  pino({ base: fields, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } });
