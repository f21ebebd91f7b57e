// Each of these registers itself.
import "./evaluator.js";
import "./logger.js";
import "./timer.js";
import "./ema.js";
