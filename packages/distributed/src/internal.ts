export { singleProcess } from "./group.js";
