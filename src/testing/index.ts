// `rootswap/testing`: a simulated fleet, its faults, and paths through the statecharts.
export type { Crossing, Fault, Faults, Parked, Rule } from './faults.js';
export { createFleet, type FleetOptions, type SimulatedFleet } from './fleet.js';
export type { LastingFault } from './lasting.js';
export type { SimulatedOrchestrator } from './orchestrator.js';
export { type Script, scriptedBundle, scriptedEngine } from './scripted.js';
export { SeedFailure, simulate, type SimulateOptions, type Summary } from './simulate.js';
export type { SimulatedTarget, TargetOptions } from './target.js';
export { type PromiseName, Violation } from './simulation.js';
export { Coverage, transitionName, transitionsOf } from './coverage.js';
export { type ChartGraph, explore, type ExploreOptions, type Step } from './paths.js';
