// `rootswap/machines`: the statecharts that run in production. `provide()` connects each to the world.
export { agentMachine } from './agent.js';
export type { AgentContext, AgentEvent, AgentInput, DialResult } from './agent.js';
export { candidateMachine } from './candidate.js';
export type { CandidateContext, CandidateEvent, CandidateInput, Cause } from './candidate.js';
export { leaseMachine } from './lease.js';
export type { LeaseContext, LeaseEvent } from './lease.js';
export { referenceCounts, wiringOf } from './ledger.js';
export type { Ledger, LedgerCandidate, LedgerGeneration, LedgerModule, Receipt, RootName } from './ledger.js';
export { orderMachine } from './order.js';
export type { OrderContext, OrderEvent, OrderInput, OrderOutcome } from './order.js';
export { registryMachine } from './registry.js';
export type { Outcome, Refusal, RegistryContext, RegistryEvent, RegistryInput } from './registry.js';
export { schedulerMachine } from './scheduler.js';
export type { Dismissal, SchedulerContext, SchedulerEvent, SchedulerInput } from './scheduler.js';
export type { Obstacle, PushNeeds, QueuedPush, SchedulerFacts, WaitReason } from './push-queue.js';
export { targetMachine } from './target.js';
export type { TargetContext, TargetEvent, TargetInput } from './target.js';
