// Ends its process at the worst time: one device is open, and this thread holds the lock that closing it needs.
import { chooseCard, openDevice } from "@millrace/engine";
import { withDriverLock } from "@millrace/gpu";

await openDevice(await chooseCard({ kind: "gpu", allowSoftware: true }));
await withDriverLock(() => process.exit(0));
