import "./register-writers.js";

export type { ConsoleWriterOptions, FileWriterOptions } from "./register-writers.js";
