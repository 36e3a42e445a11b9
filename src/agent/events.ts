import type { Failure } from '../model/errors.js';

export interface AgentEvents {
  swap: { generation: number; previous: number | null };
  /** An orchestrator has answered the agent's hello. */
  connect: { address: string };
  /** The connection was lost. The agent keeps serving, and reconnects. */
  disconnect: { address: string };
  /** The agent was evicted, or displaced by another of its name. It does not reconnect, and serves on unless it is held. One whose token is refused while its `fallback` serves is closed. */
  dismissed: Failure;
  warning: Failure;
}
