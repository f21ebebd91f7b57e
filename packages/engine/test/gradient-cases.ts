import "./cases/tensor-ops.js";
import "./cases/network-ops.js";

export { cases } from "./cases/table.js";
