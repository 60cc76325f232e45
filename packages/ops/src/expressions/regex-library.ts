// An application's bundle, for browsers or for Node, must hold the library from the start. See the package's `imports` for Node.
import { RE2JS } from "re2js";

export const regexLibrary = (): typeof RE2JS => RE2JS;
