// `rootswap/agent`: what runs inside a target.
export type { Engine, EngineHost, EngineRoot, Exports, PrepareRequest } from '../engines/engine.js';
export { type ErrorCode, type Failure, type Phase, RootswapError } from '../model/errors.js';
export type { Agent, AgentStatus, OperationOptions } from './agent.js';
export { connect } from './connect.js';
export type { ConnectOptions } from './options.js';
export type { Pin, Root } from './pin.js';
export type { AgentEvents } from './runtime.js';
