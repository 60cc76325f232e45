// Prints the cards that this environment shows, or why there is none.
import { listCards } from "@millrace/engine";

try {
  for (const { index, name, driver } of await listCards({ allowSoftware: process.env.SOFTWARE === "1" }))
    console.log(`GPU ${index}: ${name} (${driver})`);
} catch (error) {
  console.log(error.message);
}
