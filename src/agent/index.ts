// `rootswap/agent`: what runs inside a target. runtime.ts wires its parts. It runs in users' production, so
// it imports only model/, protocol/, os/, engines/ and the machines.
export type { Engine, EngineHost, EngineRoot, Exports, PrepareRequest } from '../engines/engine.js';
export { type ErrorCode, type Failure, type Phase, RootswapError } from '../model/errors.js';
export type { AdapterOptions } from './adapters/common.js';
export { fastifyHandler } from './adapters/fastify.js';
export { type FetchHandler, fetchHandler } from './adapters/fetch.js';
export { type HttpHandler, httpHandler, type HttpOptions } from './adapters/http.js';
export { type Connection, socketHandler, type SocketOptions } from './adapters/socket.js';
export { socketIoHandler, type SocketIoOptions, type SocketIoSocket } from './adapters/socket-io.js';
export type { Agent, AgentStatus } from './agent.js';
export { connect } from './connect.js';
export type { FallbackStatus } from './disk.js';
export type { ConnectOptions } from './options.js';
export type { Key, OperationOptions, Pin, Root } from './pin.js';
export type { AgentEvents } from './events.js';
