export * from "@millrace/api";
