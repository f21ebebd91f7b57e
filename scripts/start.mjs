// `npm start`: sets a fresh clone up and trains the classifier example. Options go on to the example.
import { installAndBuild, offerLibrary } from "./project.mjs";

const options = process.argv.slice(2).filter((option) => option !== "--no-setup");
installAndBuild();
const fast = await offerLibrary({ install: !process.argv.includes("--no-setup") });
process.argv = [process.execPath, "example.mjs", "classifier", ...options];
await import("./example.mjs");
if (!fast) console.log("That was the WASM engine. For the native one, several times faster, run: npx treadle setup");
