import { batchScenarios } from './scenarios/batches.js';
import { bystanderScenarios } from './scenarios/bystanders.js';
import { capacityScenarios } from './scenarios/capacity.js';
import { comebackScenarios } from './scenarios/comebacks.js';
import { faultScenarios } from './scenarios/faults.js';
import { tailScenarios } from './scenarios/tails.js';

export type { Check } from './goals.js';
export { type Judgement, judge } from './judge.js';
export type { Measures } from './measures.js';
export { usualPolicies } from './policies.js';
export { type Client, type ClientFactory, RunawayError } from './run.js';
export {
  type Batch,
  defineScenario,
  type Goals,
  type Numbers,
  type Period,
  type Plan,
  type Pool,
  type Reply,
  type Scenario,
  type Server,
  type SimulatedRequest,
  type Traffic,
  type World,
} from './scenario.js';
export { type SimulateOptions, type SimulationResult, simulate } from './simulate.js';
export type { Moment } from './timeline.js';

/** The built-in scenarios, by name. */
export const scenarios = {
  ...faultScenarios,
  ...batchScenarios,
  ...tailScenarios,
  ...bystanderScenarios,
  ...comebackScenarios,
  ...capacityScenarios,
};
