import { ConfigError, parseOptions, z } from "@treadle/core";
import { describeValue, isPlainObject } from "@treadle/core/internal";
import { type Model, type NamedWeight, namedWeights } from "@treadle/nn";
import { Optimizer, type ParameterGroup, type RulePart } from "./optimizer.js";
import { type ParameterMatch, parameterMatch, selectParameters } from "./parameter-match.js";
import "./stock-rules.js";
import { OPTIMIZERS, type OptimizerTypes, type UpdateRuleConfig } from "./update-rule.js";

/** A parameter joins the first group that matches it. A group inherits what it omits, unless it has a `type` of its own. */
export type GroupConfig<Options> = { match: ParameterMatch; lrScale?: number } & (
  | (Partial<Options> & { type?: undefined })
  | UpdateRuleConfig
);

/** `{ type, ...options }` for an entry of {@link OPTIMIZERS}, with the options that every optimizer has. */
export type OptimizerConfig = {
  [Name in keyof OptimizerTypes]: OptimizerTypes[Name] & {
    type: Name;
    groups?: readonly GroupConfig<OptimizerTypes[Name]>[];
    /** Which of the model's parameters it trains. Default: all, or among several optimizers the child of its name. */
    parameters?: ParameterMatch;
    /** No weight decay for biases, norm gains and whatever else has at most one dimension. */
    noDecay1d?: boolean;
  };
}[keyof OptimizerTypes];

const sharedOptions = z.looseObject({
  groups: z.array(z.looseObject({ match: parameterMatch, lrScale: z.number().min(0).default(1) })).default([]),
  parameters: parameterMatch.optional(),
  noDecay1d: z.boolean().default(false),
});

interface GroupPlan {
  match: ParameterMatch | undefined;
  lrScale: number;
  rule: { type: string } & Record<string, unknown>;
}

/** Checks everything in an optimizer's config that needs no model. */
export function planOptimizer(
  config: unknown,
  path: string,
): { plans: GroupPlan[]; parameters: ParameterMatch | undefined; noDecay1d: boolean } {
  if (!isPlainObject(config)) {
    throw new ConfigError(
      `${path}: expected a config such as { type: "AdamW", lr: 1e-3 }, or what buildOptimizer gives; got ${describeValue(config)}.`,
    );
  }
  const { groups, parameters, noDecay1d, ...base } = parseOptions(sharedOptions, config, path);
  const plans: GroupPlan[] = [{ match: undefined, lrScale: 1, rule: OPTIMIZERS.check(base, path) }];
  for (const [index, { match, lrScale, ...own }] of groups.entries()) {
    const inherits = own.type === undefined || own.type === base.type;
    plans.push({
      match,
      lrScale,
      rule: OPTIMIZERS.check(inherits ? { ...base, ...own } : own, `${path}.groups[${index}]`),
    });
  }
  for (const { rule } of plans) {
    if (typeof rule.lr !== "number") {
      throw new ConfigError(
        `${path}.lr: expected a number; got ${describeValue(rule.lr)}. Every optimizer needs a rate.`,
      );
    }
  }
  return { plans, parameters, noDecay1d };
}

/**
 * An optimizer for the parameters of `model`. A ready optimizer is given back as it is.
 * @param path What errors call the config.
 */
export function buildOptimizer(config: OptimizerConfig | Optimizer, model: Model, path = "optimizer"): Optimizer {
  if (config instanceof Optimizer) return config;
  const { plans, parameters, noDecay1d } = planOptimizer(config, path);
  const all = namedWeights(model).filter(({ kind }) => kind === "parameter");
  if (all.length === 0) throw new ConfigError(`${path}: the model has no parameters. Build its layers first.`);
  const chosen = parameters === undefined ? all : selectParameters(all, parameters, `${path}.parameters`);

  const owners = new Map<NamedWeight, GroupPlan>();
  for (const [index, plan] of plans.entries()) {
    if (plan.match === undefined) continue;
    for (const weight of selectParameters(chosen, plan.match, `${path}.groups[${index - 1}].match`)) {
      if (!owners.has(weight)) owners.set(weight, plan);
    }
  }

  const parts: RulePart[] = [];
  const groups = plans.map((plan): ParameterGroup => {
    const { lrScale, rule: options } = plan;
    const members = chosen.filter((weight) => (owners.get(weight) ?? plans[0]) === plan);
    const initialLr = options.lr as number;
    const group = {
      lr: initialLr * lrScale,
      momentum: undefined,
      initialLr,
      lrScale,
      type: options.type,
      parameters: members,
    };
    const spared = noDecay1d && "weightDecay" in options ? members.filter(({ variable }) => variable.rank <= 1) : [];
    const decayed = members.filter((weight) => !spared.includes(weight));
    parts.push(makePart(group, options, decayed, path));
    if (spared.length > 0) parts.push(makePart(group, { ...options, weightDecay: 0 }, spared, path));
    return group;
  });
  return new Optimizer(groups, parts);
}

function makePart(
  group: ParameterGroup,
  options: GroupPlan["rule"],
  parameters: NamedWeight[],
  path: string,
): RulePart {
  const rule = OPTIMIZERS.build(options as UpdateRuleConfig, undefined, path);
  if (typeof rule?.update !== "function") {
    throw new ConfigError(
      `${path}: the entry "${options.type}" must make { update(slot, rates) }; got ${describeValue(rule)}.`,
    );
  }
  for (const weight of parameters) rule.check?.(weight);
  return { group, rule, parameters };
}
