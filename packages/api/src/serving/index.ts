export type { UpdateOptions, UpdateReport, Vocabulary } from "@millrace/engine";
export type { PlainRow, PlainValue } from "@millrace/ops";
