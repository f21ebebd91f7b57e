export { findLibrary, type Library } from "./find-library.js";
export { type InstallOptions, type InstallProgress, installLibrary } from "./install-library.js";
