// trial/ is the agent's side of a canary. Only ../trials.ts loads it, on demand.
/** @lazy */
export { Permits } from './permits.js';
/** @lazy */
export { Trial } from './trial.js';
