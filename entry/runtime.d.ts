export * from "@millrace/ops/runtime";
