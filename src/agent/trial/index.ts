// trial/ is the agent's side of a canary. Only ../trials.ts loads it, on demand.
export { Permits } from './permits.js';
export { Trial } from './trial.js';
