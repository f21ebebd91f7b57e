import { createRequire } from "node:module";
import { installChainedOps } from "./chained-ops.js";

const require = createRequire(import.meta.url);
// Plain JavaScript holds tensors until an engine is chosen, so a model can be built before `useEngine`.
require("@tensorflow/tfjs-backend-cpu");
require("@tensorflow/tfjs-layers");
installChainedOps(require("@tensorflow/tfjs-core"));
