export { collateSource, dataSource, isNamedSource } from "./schemas.js";
