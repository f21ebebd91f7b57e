import { test } from "vitest";
import { describeEngines } from "../../../test/support/engines.js";
import { checkGradients } from "./finite-differences.js";
import { cases } from "./gradient-cases.js";

describeEngines("first and second derivatives agree with finite differences", () => {
  test.each(cases)("%s", (_name, f, shapes, options) => checkGradients(f, shapes, options));
});
