// store/ keeps what an orchestrator must not lose, in memory, SQLite or PostgreSQL. It imports only model/.
export { openStore } from './open.js';
export type * from './store.js';
export { exportStore, importStore, type TransferSummary } from './transfer.js';
