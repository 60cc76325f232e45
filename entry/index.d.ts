// The declarations without the members that only our other packages use.
export * from "@millrace/api/public";
