export type { StoreOptions } from './location.js';
export { MemoryDatabase, type MemoryDatabaseOptions } from './memory.js';
export { openStore } from './open.js';
export type * from './store.js';
export { exportStore, importStore, type TransferSummary } from './transfer.js';
